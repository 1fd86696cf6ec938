// The run of signals that the lanes will take next, rotated and in the units of AMP's and EP's iterations.
// `first_table` in cuss/solvers/amp/units.py is the twin.

#include "cpu/product.h"
#include "state.cuh"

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
