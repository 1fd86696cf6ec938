// All of AMP or of EP in one launch, for a matrix that stays in the cache. Each lane holds a signal.
//
// A signal comes in the user's units and leaves in them, as in cuss/solvers/amp/units.py, so the whole call
// runs on every core and makes no array but the results. Nothing that a lane computes depends on the others.

#include "amp.cuh"
#include "cpu/product.h"
#include "cpu/team.h"
#include "ep.cuh"

// A method holds the lanes' vectors. `restart` clears those of the lanes that have just taken a signal.
template <class E>
struct AmpLanes {
  using T = Wide<E>;
  using R = Real<T>;
  const Product<E> forward, backward;
  const int rows, n;
  T *const x, *const damped, *const s, *const product;

  AmpLanes(Worker& worker, const E* matrix, int rows, int n, const Real<E>*, Real<E>)
      : forward(worker, matrix, rows, n, false), backward(worker, matrix, rows, n, true), rows(rows), n(n),
        x(worker.scratch<T>(n)), damped(worker.scratch<T>(n)), s(worker.scratch<T>(rows)),
        product(worker.scratch<T>(rows)) {}

  void restart(Flag<R> fresh) {
    for (int j = 0; j < n; j++) x[j] = select(fresh, T{}, x[j]), damped[j] = select(fresh, T{}, damped[j]);
    for (int i = 0; i < rows; i++) s[i] = select(fresh, T{}, s[i]);
  }

  template <class Model, class State>
  R advance(const Model& model, State& state, Flag<R> first, bool may_stop, T* b, R* variance, R* activity) {
    forward(x, product);
    const Flag<R> blown_up = update_measurements<T>(Across{}, model, state, first, b, product, s);
    backward(s, x);
    return update_entries<T>(Across{}, model, state, may_stop, blown_up, x, x, damped, variance, activity);
  }
};

template <class E>
struct EpLanes {
  using T = Wide<E>;
  using R = Real<T>;
  const E* const matrix;
  E* const transposed;
  const Real<E>* const power;
  const Real<E> jitter;
  const Work<T> work;
  T* const x = work.x;

  EpLanes(Worker& worker, const E* matrix, int rows, int n, const Real<E>* power, Real<E> jitter)
      : matrix(matrix), transposed(worker.scratch<E>(rows * n)), power(power), jitter(jitter),
        work(worker.scratch<unsigned char>(sizeof(T) * (rows * (rows + 3) + 5 * n)), rows, n) {
    for (int at = 0; at < rows * n; at++) transposed[at] = matrix[at % rows * n + at / rows];
  }

  void restart(Flag<R> fresh) {
    for (int j = 0; j < work.n; j++) {
      work.mu[j] = select(fresh, T{}, work.mu[j]), work.g[j] = select(fresh, R(power[j]), work.g[j]);
    }
  }

  template <class Model, class State>
  R advance(const Model& model, State& state, Flag<R>, bool may_stop, T* b, R* variance, R* activity) {
    return iterate(Across{}, work, model, state, may_stop, matrix, transposed, R(jitter), b, variance, activity);
  }
};

// The run of signals that the lanes will take next, in the iteration's units and rotated.
template <class E, int K>
struct Arrivals {
  using T = Wide<E>;
  using R = Real<T>;
  const Model<R, const Real<E>*>& model;
  const E *const measured, *const rotation;
  const double* const noise;
  const int signals;
  const double prior_unit;
  const Product<E> rotate, rotate_back;
  T *const y, *const b, *const explained;
  double unit[LANES<E>];
  State<R, K> state{};

  Arrivals(Worker& worker, const Model<R, const Real<E>*>& model, const E* measured, const E* rotation,
           const double* noise, int signals, double prior_unit, const Real<E>* first_prior)
      : model(model), measured(measured), rotation(rotation), noise(noise), signals(signals), prior_unit(prior_unit),
        rotate(worker, rotation, rotation ? model.measurements : 0, model.rows, true),
        rotate_back(worker, rotation, model.rows < model.measurements ? model.measurements : 0, model.rows, false),
        y(worker.scratch<T>(model.measurements)), b(rotation ? worker.scratch<T>(model.rows) : y),
        explained(worker.scratch<T>(model.measurements)) {
    state.t = 1, state.v = 1e25, state.least_t = state.least_change = __builtin_inf();
    if (first_prior) state.learned = prior_of_entry<R, K>(first_prior, 1, 0);
  }

  __attribute__((noinline)) void load(long long first) {
    for (int lane = 0; lane < LANES<E> && first + lane < signals; lane++) load(lane, first + lane);
    if (rotation) rotate(y, b);
    if (model.rows == model.measurements) return;
    rotate_back(b, explained);
    state.leftover = 0;
    for (int i = 0; i < model.measurements; i++) state.leftover += abs2(y[i] - explained[i]);
  }

  void load(int lane, long long signal) {
    const int m = model.measurements;
    const auto* parts = reinterpret_cast<const Real<E>*>(measured + signal * m);
    double energy = 0;
    for (int i = 0; i < m * Scalar<E>::parts; i++) energy += abs2(double(parts[i]));
    unit[lane] = model.prior ? prior_unit : sqrt(energy / model.columns);
    const double inverse = unit[lane] > 0 ? 1 / unit[lane] : 1;
    for (int i = 0; i < m; i++) set_lane(y[i], lane, Real<E>(inverse) * measured[signal * m + i]);

    energy = energy > 0 ? energy * inverse * inverse : 1;
    const double resolution = sizeof(Real<E>) == 4 ? 2 * __FLT_EPSILON__ : 1e-14;
    const double floor = max(energy / m * abs2(resolution), 1e-25);
    const double guess = noise ? noise[signal] * inverse * inverse : 0.01 * energy / m;
    set_lane(state.noise, lane, Real<E>(min(max(guess, floor), 1e25)));
    set_lane(state.noise_floor, lane, Real<E>(floor));
    set_lane(state.misfit_limit, lane, Real<E>(1e6 * energy));
  }
};

template <bool EP, class E>
auto lanes_of(Worker& worker, const E* matrix, int rows, int n, const Real<E>* power, Real<E> jitter) {
  if constexpr (EP) return EpLanes<E>(worker, matrix, rows, n, power, jitter);
  else return AmpLanes<E>(worker, matrix, rows, n, power, jitter);
}

// `rotation` is [measurements][rows], or null. `noise` is null if it is learned, and `first_prior` if that is not.
// An entry of x leaves as unit / largest_norm * column_scale times its value here.
template <class T, int K, bool EP>
__cpu__ void amp_resident(Worker& worker, const T* matrix, const T* rotation, const T* measured, const double* noise,
                          int signals, T* estimate, Real<T>* variance, Real<T>* activity, signed char* status,
                          int* iterations, double* noise_var, const Real<T>* first_prior, double prior_unit,
                          double largest_norm, const Real<T>* column_scale, const Real<T>* power, Real<T> jitter,
                          const Real<T>* gains, const Real<T>* prior, int rows, int n, int measurements, int columns,
                          int group_size, Real<T> group_log_odds, Real<T> least_squares_gain,
                          Real<T> undamped_stalls, bool orthogonal, bool learn_noise, bool textbook, Real<T> tol,
                          Real<T> resolution, int max_iter, int period) {
  using R = Pack<Real<T>>;
  const Model<R, const Real<T>*> model{gains, prior, rows, n, measurements, columns, group_size, group_log_odds,
                                       least_squares_gain, undamped_stalls, orthogonal, learn_noise, textbook, tol,
                                       resolution};
  auto lanes = lanes_of<EP>(worker, matrix, rows, n, power, jitter);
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
      if (done[lane] >= max_iter) set_lane(judged, lane, Real<T>(within_limit(lane_of(judged, lane), max_iter, max_iter)));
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
