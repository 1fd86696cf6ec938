// All of AMP or of EP in one launch, for a matrix that stays in the cache. Each lane holds a signal.
//
// A signal comes in the user's units and leaves in them, as in cuss/solvers/amp/units.py, so the whole call
// runs on every core and makes no array but the results. Nothing that a lane computes depends on the others.

#include "cpu/arrivals.h"
#include "cpu/methods.h"

// Matrices come as `lay_out` has left them. Only EP takes the outer products, `power` and `jitter`.
// `rotation` is [measurements][rows], or null. `noise` is null if it is learned, and `first_prior` if that is not.
// An entry of x leaves as unit / largest_norm * column_scale times its value here.
template <class T, int K, bool EP>
__cpu__ void amp_resident(Worker& worker, Real<T>* forward, Real<T>* backward, Real<T>* outer_forward,
                          Real<T>* outer_backward, const T* rotation, const T* measured, const double* noise,
                          int signals, T* estimate, Real<T>* variance, Real<T>* activity, signed char* status,
                          int* iterations, double* noise_var, const Real<T>* first_prior, double prior_unit,
                          double largest_norm, const Real<T>* column_scale, const Real<T>* power, Real<T> jitter,
                          const Real<T>* gains, const Real<T>* prior, int rows, int n, int measurements, int columns,
                          int group_size, Real<T> group_log_odds, Real<T> least_squares_gain, bool orthogonal,
                          bool learn_noise, bool textbook, Real<T> tol, Real<T> resolution, int max_iter, int period) {
  using R = Pack<Real<T>>;
  const Model<R, const Real<T>*> model{gains, prior, rows, n, measurements, columns, group_size, group_log_odds,
                                       least_squares_gain, orthogonal, learn_noise, textbook, tol, resolution};
  auto lanes = [&] {
    if constexpr (EP) return EpLanes<T>(worker, forward, backward, outer_forward, outer_backward, rows, n, power, jitter);
    else return AmpLanes<T>(worker, forward, backward, rows, n);
  }();
  Arrivals<T, K> arrivals(worker, model, measured, rotation, noise, signals, prior_unit, first_prior);
  Wide<T>* b = worker.scratch<Wide<T>>(rows);
  R *variances = worker.scratch<R>(n), *activities = worker.scratch<R>(n), fresh = 0;
  State<R, K> state{};
  double unit[LANES<T>];
  unsigned done[LANES<T>] = {};

  auto enter = [&](int lane, long long signal) {
    const int from = signal % LANES<T>;
    if (from == 0) arrivals.load(signal);
    const R* numbers = &arrivals.state.noise;
    state.for_each(!prior, [&](R& number, int row) { set_lane(number, lane, lane_of(numbers[row], from)); });
    for (int i = 0; i < rows; i++) set_lane(b[i], lane, lane_of(arrivals.b[i], from));
    unit[lane] = arrivals.unit[from], done[lane] = 0;
    set_lane(fresh, lane, Real<T>(1));
  };
  auto advance = [&] {
    if (any_of(fresh != 0)) lanes.restart(fresh != 0);
    R judged;
    for (int step = 1; step <= period; step++, fresh = 0) {
      judged = lanes.advance(model, state, fresh != 0, step == period, b, variances, activities);
    }
    for (int lane = 0; lane < LANES<T>; lane++) {
      done[lane] += period;
      if (done[lane] >= max_iter && lane_of(judged, lane) == RUNNING) set_lane(judged, lane, Real<T>(MAX_ITER));
    }
    return judged;
  };
  auto leave = [&](int lane, long long signal, Status outcome) {
    const Real<T> own_scale = unit[lane] / largest_norm;
    for (int j = 0; j < n; j++) {
      const Real<T> scale = own_scale * column_scale[j];
      estimate[signal * n + j] = scale * lane_of(lanes.x[j], lane);
      variance[signal * n + j] = lane_of(variances[j], lane) * scale * scale;
      activity[signal * n + j] = lane_of(activities[j], lane);
    }
    status[signal] = outcome, iterations[signal] = done[lane];
    noise_var[signal] = noise ? noise[signal] : lane_of(state.noise, lane) * abs2(unit[lane]);
  };
  through_lanes<Real<T>>(worker, signals, enter, advance, leave);
}
