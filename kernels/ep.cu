// All of expectation propagation in one launch.
//
// A block takes one signal and iterates until it stops. Its covariance matrix, with an odd row stride, and its
// vectors lie in shared memory. All blocks read the same B through the cache.

#include "ep.cuh"
#include "team.cuh"

// instances: {float, double, Complex<float>, Complex<double>} x {2, 4}
template <class T, int K>
__global__ void __launch_bounds__(256, sizeof(Real<T>) == 4 ? 2 : 1)
    ep(const T* matrix, const T* transposed, const T* measured, const Real<T>* power, Real<T> jitter,
       Real<T>* table, T* estimate, Real<T>* variance, Real<T>* activity, signed char* status, int* iterations,
       const Real<T>* gains, const Real<T>* prior, int rows, int n, int measurements, int columns, int group_size,
       Real<T> group_log_odds, Real<T> least_squares_gain, Real<T> undamped_stalls, bool orthogonal,
       bool learn_noise, bool textbook, Real<T> tol, Real<T> resolution, int max_iter, int period) {
  using R = Real<T>;
  const Model<R> model{gains, prior, rows, n, measurements, columns, group_size, group_log_odds,
                       least_squares_gain, undamped_stalls, orthogonal, learn_noise, textbook, tol, resolution};
  extern __shared__ __align__(16) unsigned char shared[];
  const Block team;
  const Work<T> w(shared, rows, n);
  const long long signal = blockIdx.x;
  const T* b = measured + signal * rows;
  estimate += signal * n, variance += signal * n, activity += signal * n;

  State<R, K> state{};
  state.load(table + signal, gridDim.x, prior == nullptr);
  for (int j = team.rank; j < n; j += team.size) w.mu[j] = T{}, w.g[j] = power[j];

  int iteration = 0;
  Status outcome = RUNNING;
  while (outcome == RUNNING) {
    const bool may_stop = ++iteration % period == 0;
    const R judged = iterate(team, w, model, state, may_stop, matrix, transposed, jitter, b, variance, activity);
    outcome = within_limit(judged, iteration, max_iter);
  }
  for (int j = team.rank; j < n; j += team.size) estimate[j] = w.x[j];
  if (team.rank == 0) status[signal] = outcome, iterations[signal] = iteration, table[signal] = state.noise;
}
