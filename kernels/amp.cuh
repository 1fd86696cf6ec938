// One AMP iteration for one signal, less the two matrix products: cuss/solvers/amp/on_numpy.py, step for step.
// A team shares the work. Vectors are anything whose [] can be read into a T and assigned one.

#include "state.cuh"

// The weights of the new x, s and t.
template <class R>
struct Damping {
  R x = 1, s = 1, t = 1;

  __device__ Damping(bool textbook, R stalls) {
    if (textbook) return;
    x = R(0.7) * rsqrt(1 + stalls * R(0.05));
    s = min(R(0.7), R(1.7) * x);
    t = R(0.7) * reciprocal(1 + stalls * R(0.2));
  }
};

// The step from a row's residual to its new s. It needs no other row.
template <class R>
struct RowStep {
  bool textbook;
  R t, noise, weight, onsager;

  template <int K, class Table>
  __device__ RowStep(const Model<R, Table>& model, const State<R, K>& state, Flag<R> first)
      : textbook(model.textbook), t(state.t), noise(state.noise),
        weight(select(first, R(1), Damping<R>(textbook, state.stalls).s)),
        onsager(textbook ? model.columns * t * reciprocal(model.measurements * state.v) : R(0)) {}

  template <class T>
  __device__ T undamped(R gain, T residual, T old) const {
    return textbook ? residual + onsager * old : reciprocal(t * gain + noise) * (residual + t * gain * old);
  }

  template <class T>
  __device__ T damped(T next, T old) const { return textbook ? next : old + weight * (next - old); }
};

// Updates s, v and the noise from `product` = B x. Returns whether the estimate has blown up.
template <class T, class R, int K, class Team, class Table, class Input, class Vector>
__device__ Flag<R> update_measurements(const Team& team, const Model<R, Table>& model, State<R, K>& state,
                                       Flag<R> first, Input b, Input product, Vector s) {
  const RowStep<R> step(model, state, first);
  const R t = state.t, noise = state.noise, to_noise = model.textbook ? R(1) : noise;
  const R felt_noise = model.orthogonal ? noise * max(1 - t / state.v, R(0.1)) : noise;
  R misfit = 0, energy = 0, precision = 0;
  for (int i = team.rank; i < team.extent(model.rows); i += team.size) {
    const R gain = model.gains[i];
    const T residual = T(b[i]) - T(product[i]), old = s[i], next = step.undamped(gain, residual, old);
    s[i] = step.damped(next, old);
    misfit += abs2(residual);
    precision += gain * reciprocal(t * gain + felt_noise);
    energy += abs2(to_noise * next);
  }
  if (model.textbook) {
    state.v = max(team.sum(energy) / model.measurements, state.noise_floor);
  } else {
    state.v = model.columns * reciprocal(team.sum(precision));
    if (model.learn_noise) {
      const R fitted = (team.sum(energy) + state.leftover + noise * model.columns * (t / state.v)) / model.measurements;
      state.noise = max(fitted * min(max(fitted / noise, R(0.5)), R(1)), state.noise_floor);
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

// Denoises r = damped + v `product`, where `product` = Bᴴ s may lie in the place of x, and returns the verdict.
// The variance and the activity are stored only in the iterations in which the signal may stop.
template <class T, class R, int K, class Team, class Table, class Input, class Vector, class Reals>
__device__ R update_entries(const Team& team, const Model<R, Table>& model, State<R, K>& state, bool may_stop,
                            Flag<R> blown_up, Input product, Vector x, Vector damped, Reals variance,
                            Reals activity) {
  const R half_parts = 0.5 * Scalar<T>::parts, v = state.v, step = model.textbook ? R(1) : v;
  const Damping<R> weight(model.textbook, state.stalls);
  const int n = team.extent(model.n);
  R change = 0, size = 0, t = 0, counts[K] = {}, energies[K] = {};

  auto observed = [&](int j) { return T(damped[j]) + step * T(product[j]); };
  auto denoise = [&](int j, const Denoiser<R, K>& denoiser, R in_play) {
    const T r = observed(j), old = damped[j];
    const Posterior<R, K> posterior(denoiser, abs2(r), in_play);
    const T mean = posterior.gain * r, move = mean - old;
    x[j] = mean;
    damped[j] = old + weight.x * move;
    change += abs2(move);
    size += abs2(mean);
    t += team.counted(j, posterior.variance);
#pragma unroll
    for (int k = 0; k < K; k++) {
      counts[k] += team.counted(j, posterior.share[k]);
      energies[k] += posterior.share[k] * abs2(r);
    }
    if (may_stop) variance[j] = posterior.variance, activity[j] = posterior.activity();
  };
  auto given = [&](int j) { return Denoiser<R, K>(prior_of_entry<R, K>(model.prior, model.n, j), v, half_parts); };

  if (!model.prior) {
    const Denoiser<R, K> learned(state.learned, v, half_parts);
    for (int j = team.rank; j < n; j += team.size) denoise(j, learned, 1);
    refit(team, state, model.n, counts, energies);
  } else if (model.group_size == 0) {
    for (int j = team.rank; j < n; j += team.size) denoise(j, given(j), 1);
  } else {  // a thread takes whole groups
    for (int group = team.rank; group < n / model.group_size; group += team.size) {
      const int start = group * model.group_size, end = start + model.group_size;
      R log_odds = 0;
      for (int j = start; j < end; j++) log_odds += Posterior<R, K>(given(j), abs2(observed(j))).evidence;
      const R in_play = sigmoid(log_odds + model.group_log_odds);
      for (int j = start; j < end; j++) denoise(j, given(j), in_play);
    }
  }
  change = team.sum(change);
  t = min(model.least_squares_gain * state.noise, team.sum(t) / model.columns);
  state.count_stalls(t, change);
  state.t += weight.t * (t - state.t);
  return may_stop ? verdict(model, state, {change, team.sum(size), t}, blown_up, 120) : R(RUNNING);
}
