// One AMP iteration for one signal, less the two matrix products: cuss/solvers/amp/on_numpy.py, step for step.
// A team of threads shares the work. Vectors are anything with [], in shared or in global memory.

#include "denoise.cuh"
#include "team.cuh"

// The fields of `Model` in cuss/solvers/amp/state.py.
template <class R>
struct Model {
  const R* gains;
  const R* prior;  // per entry, or null if it is learned
  int rows, n, measurements, columns, group_size;
  R group_log_odds, least_squares_gain;
  bool orthogonal, learn_noise, textbook;
  R tol, resolution;
  int max_iter, period;
};

// What a signal carries between iterations. Every member of the team holds a copy.
template <class R, int K>
struct State {
  R noise, noise_floor, leftover, misfit_limit, t, v, stalls, least_t, least_change;
  Mixture<R, K> learned;

  // Calls visit(number, its place) for the signal's column of the table [numbers][signals].
  template <class Visit>
  __device__ void with_table(R* column, long long signals, bool learn_prior, Visit visit) {
    int row = 0;
    auto next = [&](R& number) { visit(number, column[signals * row++]); };
    next(noise), next(noise_floor), next(leftover), next(misfit_limit), next(t), next(v);
    next(stalls), next(least_t), next(least_change);
    if (!learn_prior) return;
#pragma unroll
    for (int k = 0; k < K; k++) next(learned.log_weight[k]);
#pragma unroll
    for (int k = 0; k < K; k++) next(learned.variance[k]);
  }

  __device__ void load(R* column, long long signals, bool learn_prior) {
    with_table(column, signals, learn_prior, [](R& number, R& place) { number = place; });
  }

  __device__ void store(R* column, long long signals, bool learn_prior) {
    with_table(column, signals, learn_prior, [](R& number, R& place) { place = number; });
  }

  __device__ R x_weight() const { return R(0.7) * rsqrt(1 + stalls * R(0.05)); }
  __device__ R s_weight() const { return min(R(0.7), R(1.7) * x_weight()); }
  __device__ R t_weight() const { return R(0.7) * reciprocal(1 + stalls * R(0.2)); }
};

// Updates s, v and the noise from `product` = B x. Returns whether the estimate has blown up.
template <class T, class R, int K, class Team, class Input, class Vector>
__device__ bool update_measurements(const Team& team, const Model<R>& model, State<R, K>& state, bool first,
                                    Input b, Input product, Vector s) {
  R misfit = 0, energy = 0, precision = 0;
  const R weight = first ? 1 : state.s_weight();
  const R onsager = model.columns * state.t * reciprocal(model.measurements * state.v);
  const R t = state.t;
  const R felt_noise = state.noise * (model.orthogonal ? max(1 - t / state.v, R(0.1)) : 1);
  for (int i = team.rank; i < model.rows; i += team.size) {
    const T residual = b[i] - product[i], old = s[i];
    misfit += abs2(residual);
    if (model.textbook) {
      s[i] = residual + onsager * old;
      energy += abs2(s[i]);
      continue;
    }
    const R gain = __ldg(model.gains + i), tp = t * gain;
    const T next = reciprocal(tp + state.noise) * (residual + tp * old);
    s[i] = old + weight * (next - old);
    precision += gain * reciprocal(tp + felt_noise);
    energy += abs2(state.noise * next);
  }
  if (model.textbook) {
    state.v = max(team.sum(energy) / model.measurements, state.noise_floor);
  } else {
    state.v = model.columns * reciprocal(team.sum(precision));
    if (model.learn_noise) {
      energy = team.sum(energy) + state.leftover + state.noise * model.columns * (t / state.v);
      const R noise = energy / model.measurements;
      state.noise = max(noise * min(max(noise / state.noise, R(0.5)), R(1)), state.noise_floor);
    }
  }
  return !(team.sum(misfit) <= state.misfit_limit);
}

// One step of EM on the learned prior, from each thread's sums of shares and of shares times energy.
template <class R, int K, class Team>
__device__ void refit(const Team& team, State<R, K>& state, int n, const R (&counts)[K], const R (&energies)[K]) {
#pragma unroll
  for (int k = 0; k < K; k++) {
    const R count = team.sum(counts[k]) + R(1e-6);
    state.learned.log_weight[k] = fast_log(count / n);
    if (k == 0) continue;
    R& variance = state.learned.variance[k];
    const R shrink = variance * reciprocal(variance + state.v);
    variance = max(shrink * (shrink * team.sum(energies[k]) * reciprocal(count) + state.v), 4 * state.v);
  }
}

// Denoises r = damped + v `product`, where `product` = Bᴴ s may lie in the place of x, and returns the status.
// The variance and the activity are stored only in the iterations in which the signal may stop.
template <class T, class R, int K, class Team, class Input, class Vector>
__device__ Status update_entries(const Team& team, const Model<R>& model, State<R, K>& state, int iteration,
                                 bool blown_up, Input product, Vector x, Vector damped, R* variance,
                                 R* activity) {
  constexpr R half_parts = R(0.5) * Scalar<T>::parts;
  const bool may_stop = iteration % model.period == 0;
  const R step = model.textbook ? 1 : state.v, weight = model.textbook ? 1 : state.x_weight();
  R change = 0, size = 0, t = 0, counts[K] = {}, energies[K] = {};

  auto observed = [&](int j) { return damped[j] + step * product[j]; };
  auto denoise = [&](int j, const Mixture<R, K>& prior, R in_play) {
    const T r = observed(j);
    const Posterior<R, K> posterior(prior, abs2(r), state.v, half_parts, in_play);
    const T mean = posterior.gain * r, move = mean - damped[j];
    x[j] = mean;
    damped[j] = damped[j] + weight * move;
    change += abs2(move);
    size += abs2(mean);
    t += posterior.variance;
#pragma unroll
    for (int k = 0; k < K; k++) {
      counts[k] += posterior.share[k];
      energies[k] += posterior.share[k] * abs2(r);
    }
    if (may_stop) variance[j] = posterior.variance, activity[j] = posterior.activity();
  };
  auto given = [&](int j) { return prior_of_entry<K>(model.prior, model.n, j); };

  if (model.prior == nullptr) {
    for (int j = team.rank; j < model.n; j += team.size) denoise(j, state.learned, 1);
    refit(team, state, model.n, counts, energies);
  } else if (model.group_size == 0) {
    for (int j = team.rank; j < model.n; j += team.size) denoise(j, given(j), 1);
  } else {  // a thread takes whole groups
    for (int group = team.rank; group < model.n / model.group_size; group += team.size) {
      const int start = group * model.group_size, end = start + model.group_size;
      R log_odds = 0;
      for (int j = start; j < end; j++) {
        log_odds += Posterior<R, K>(given(j), abs2(observed(j)), state.v, half_parts).evidence;
      }
      for (int j = start; j < end; j++) denoise(j, given(j), sigmoid(log_odds + model.group_log_odds));
    }
  }
  change = team.sum(change);
  t = min(team.sum(t) / model.columns, model.least_squares_gain * state.noise);

  const R t_weight = model.textbook ? 1 : state.t_weight();
  const bool lower = t < state.least_t;
  if (!lower && !(change < state.least_change)) state.stalls += 1;
  if (lower && 2 * t < state.t) state.stalls *= R(0.5);
  state.least_t = min(state.least_t, t);
  state.least_change = min(state.least_change, change);
  state.t += t_weight * (t - state.t);

  if (!may_stop) return RUNNING;
  size = team.sum(size);
  if (blown_up || !isfinite(change + t)) return DIVERGED;
  const bool settled = change <= model.tol * model.tol * model.columns * t && t >= R(0.8) * state.t;
  if (settled || change < model.resolution * model.resolution * size) return CONVERGED;
  if (state.stalls > 120) return STALLED;
  return iteration < model.max_iter ? RUNNING : MAX_ITER;
}
