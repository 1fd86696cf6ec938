// What the kernels of AMP and EP know of the problem and of each signal: cuss/solvers/amp/state.py.

#include "denoise.cuh"

// A `Table` holds constants of the rows or of the entries.
template <class R, class Table = const R*>
struct Model {
  Table gains;
  Table prior;  // per entry, or null if it is learned
  int rows, n, measurements, columns, group_size;
  R group_log_odds, least_squares_gain;
  bool orthogonal, learn_noise, textbook;
  R tol, resolution;

  // The same, for numbers of another width.
  template <class Wider, class Other>
  __device__ Model<Wider, Other> with(Other other_gains, Other other_prior) const {
    return {other_gains, other_prior, rows, n, measurements, columns, group_size, group_log_odds,
            least_squares_gain, orthogonal, learn_noise, textbook, tol, resolution};
  }
};

// What a signal carries between iterations. Every member of the team holds a copy.
template <class R, int K>
struct State {
  R noise, noise_floor, leftover, misfit_limit, t, v, stalls, least_t, least_change;
  Mixture<R, K> learned;

  // Calls visit(number, its row in the table [numbers][signals]).
  template <class Visit>
  __device__ void for_each(bool learn_prior, Visit visit) {
    int row = 0;
    auto next = [&](R& number) { visit(number, row++); };
    next(noise), next(noise_floor), next(leftover), next(misfit_limit), next(t), next(v);
    next(stalls), next(least_t), next(least_change);
    if (!learn_prior) return;
#pragma unroll
    for (int k = 0; k < K; k++) next(learned.log_weight[k]);
#pragma unroll
    for (int k = 0; k < K; k++) next(learned.variance[k]);
  }

  template <class Number>
  __device__ void load(const Number* column, long long signals, bool learn_prior) {
    for_each(learn_prior, [&](R& number, int row) { number = column[signals * row]; });
  }

  __device__ void store(R* column, long long signals, bool learn_prior) {
    for_each(learn_prior, [&](R& number, int row) { column[signals * row] = number; });
  }

  // A stall brings neither the variance nor the step to a new low. Halving the variance halves the count.
  __device__ void count_stalls(R new_t, R change) {
    const Flag<R> lower = new_t < least_t;
    stalls += select(lower || change < least_change, R(0), R(1));
    stalls *= select(lower && 2 * new_t < t, R(0.5), R(1));
    least_t = min(new_t, least_t);
    least_change = min(change, least_change);
  }
};

// Sums over a signal's entries after an iteration: of the squared step, of |x|², and the mean variance.
template <class R>
struct Totals {
  R change, size, t;
};

// The stopping rule, but for the limit on iterations. A `Status`, as a number.
template <class R, int K, class Table>
__device__ R verdict(const Model<R, Table>& model, const State<R, K>& state, Totals<R> now, Flag<R> blown_up,
                     int most_stalls) {
  // While the damped t lags far behind, the predicted error is too large to compare with.
  const Flag<R> settled = now.change <= model.tol * model.tol * model.columns * now.t && now.t >= R(0.8) * state.t;
  R status = select(state.stalls > most_stalls, R(STALLED), R(RUNNING));
  status = select(settled || now.change < model.resolution * model.resolution * now.size, R(CONVERGED), status);
  return select(blown_up || !isfinite(now.change + now.t), R(DIVERGED), status);
}

template <class R>
__device__ Status within_limit(R status, int iteration, int max_iter) {
  return status == RUNNING && iteration >= max_iter ? MAX_ITER : Status(int(status));
}
