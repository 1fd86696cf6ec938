// Half an AMP iteration for a matrix too large for shared memory: all that follows one of the two products,
// which cuBLAS or cuSPARSE has made.
//
// One block serves a signal and strides over its entries. A signal that has stopped is left as it is, so the
// host need not look at the status between iterations.

#include "amp.cuh"
#include "team.cuh"

// `product` is Bᴴ s if `adjoint`, and B x if not.
// instances: {float, double, Complex<float>, Complex<double>} x {2, 4}
template <class T, int K>
__global__ void __launch_bounds__(sizeof(Real<T>) == 4 ? 512 : 256, 1)
    amp_streaming(bool adjoint, int iteration, const T* product, const T* measured, Real<T>* table, int signals,
                  T* s, T* estimate, T* damped, bool* blown_up, Real<T>* variance, Real<T>* activity,
                  signed char* status, int* iterations,
                  const Real<T>* gains, const Real<T>* prior, int rows, int n, int measurements, int columns,
                  int group_size, Real<T> group_log_odds, Real<T> least_squares_gain, bool orthogonal,
                  bool learn_noise, bool textbook, Real<T> tol, Real<T> resolution, int max_iter, int period) {
  using R = Real<T>;
  const Model<R> model{gains, prior, rows, n, measurements, columns, group_size, group_log_odds,
                       least_squares_gain, orthogonal, learn_noise, textbook, tol, resolution};
  const Block team;
  const long long signal = blockIdx.x;
  if (status[signal] != RUNNING) return;
  State<R, K> state{};
  state.load(table + signal, signals, prior == nullptr);

  // Both halves end in a sum over the block, after which every thread has read what thread 0 overwrites.
  if (adjoint) {
    const long long at = signal * n;
    const R judged = update_entries<T>(team, model, state, iteration % period == 0, blown_up[signal], product + at,
                                       estimate + at, damped + at, variance + at, activity + at);
    if (team.rank == 0) status[signal] = within_limit(judged, iteration, max_iter), iterations[signal] = iteration;
  } else {
    const long long at = signal * rows;
    const bool blown = update_measurements<T>(team, model, state, iteration == 1, measured + at, product + at, s + at);
    if (team.rank == 0) blown_up[signal] = blown;
  }
  if (team.rank == 0) state.store(table + signal, signals, prior == nullptr);
}
