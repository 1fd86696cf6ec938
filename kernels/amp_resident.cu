// All of AMP in one launch, for a matrix that fits in shared memory.
//
// A block loads B once. Each team of TEAM lanes then takes a signal from a queue, iterates on it in shared
// memory until it stops, writes it out and takes the next, so a slow signal holds up no other.
//
// Shared memory holds B with an odd row stride, which spreads both its rows and its columns over the banks,
// and then for each warp the vectors x, damped, b, s and B x of its teams, interleaved.

#include "amp.cuh"
#include "team.cuh"

template <class T, int STRIDE>
struct Strided {
  T* data;
  __device__ T& operator[](int i) const { return data[i * STRIDE]; }
  __device__ Strided operator+(int i) const { return {data + i * STRIDE}; }
};

// TILE outputs of B in or Bᴴ in, TEAM apart. They stay in registers and share each load of the input.
template <int TILE, int TEAM, bool ADJOINT, class T, class Vector>
__device__ void multiply_tile(const T* B, int stride, int first, int inputs, Vector in, Vector out) {
  T sum[TILE] = {};
#pragma unroll 4
  for (int i = 0; i < inputs; i++) {
    const T value = in[i];
#pragma unroll
    for (int k = 0; k < TILE; k++) {
      const int o = first + k * TEAM;
      sum[k] = multiply_add(ADJOINT ? conjugate(B[i * stride + o]) : B[o * stride + i], value, sum[k]);
    }
  }
#pragma unroll
  for (int k = 0; k < TILE; k++) out[first + k * TEAM] = sum[k];
}

// The vectors and B are padded to whole multiples of TEAM, so all lanes take the same path.
template <bool ADJOINT, int TEAM, class T, class Vector>
__device__ void multiply(const Lanes<TEAM>& team, const T* B, int stride, int outputs, int inputs, Vector in,
                         Vector out) {
  team.sync();
  int done = 0;
  for (; done + 4 * TEAM <= outputs; done += 4 * TEAM) {
    multiply_tile<4, TEAM, ADJOINT>(B, stride, done + team.rank, inputs, in, out);
  }
  const int left = (outputs - done) / TEAM;
  if (left == 3) multiply_tile<3, TEAM, ADJOINT>(B, stride, done + team.rank, inputs, in, out);
  if (left == 2) multiply_tile<2, TEAM, ADJOINT>(B, stride, done + team.rank, inputs, in, out);
  if (left == 1) multiply_tile<1, TEAM, ADJOINT>(B, stride, done + team.rank, inputs, in, out);
  team.sync();
}

// instances: {float, double, Complex<float>, Complex<double>} x {2, 4} x {4, 16}
template <class T, int K, int TEAM>
__global__ void __launch_bounds__(sizeof(Real<T>) == 4 ? 512 : 256, 1)
    amp_resident(const T* matrix, const T* measured, Real<T>* table, int signals, int* queue, T* estimate,
                 Real<T>* variance, Real<T>* activity, signed char* status, int* iterations,
                 const Real<T>* gains, const Real<T>* prior, int rows, int n, int measurements, int columns,
                 int group_size, Real<T> group_log_odds, Real<T> least_squares_gain, bool orthogonal,
                 bool learn_noise, bool textbook, Real<T> tol, Real<T> resolution, int max_iter, int period) {
  using R = Real<T>;
  using Vector = Strided<T, Lanes<TEAM>::per_warp>;
  const Model<R> model{gains, prior, rows, n, measurements, columns, group_size, group_log_odds,
                       least_squares_gain, orthogonal, learn_noise, textbook, tol, resolution};
  const Lanes<TEAM> team;
  const int padded_rows = (rows + TEAM - 1) / TEAM * TEAM, padded_n = (n + TEAM - 1) / TEAM * TEAM;
  const int stride = padded_n + 1;

  extern __shared__ __align__(16) unsigned char shared[];
  T* B = reinterpret_cast<T*>(shared);
  for (int at = threadIdx.x; at < padded_rows * stride; at += blockDim.x) {
    const int i = at / stride, j = at % stride;
    B[at] = i < rows && j < n ? matrix[i * n + j] : T{};
  }
  __syncthreads();

  const int warp_length = team.per_warp * (padded_n + n + padded_rows + 2 * rows);
  const Vector x{B + padded_rows * stride + threadIdx.x / 32 * warp_length + team.index % team.per_warp};
  const Vector damped = x + padded_n, product = damped + n, b = product + padded_rows, s = b + rows;

  State<R, K> state{};
  long long signal = 0;
  int iteration = 0;
  bool wants_signal = true;
  for (;;) {
    if (wants_signal) {
      signal = team.sum(team.rank == 0 ? atomicAdd(queue, 1) : 0);
      wants_signal = false;
      iteration = 0;
      if (signal < signals) {
        state.load(table + signal, signals, prior == nullptr);
        for (int i = team.rank; i < rows; i += TEAM) b[i] = measured[signal * rows + i], s[i] = T{};
        for (int j = team.rank; j < n; j += TEAM) x[j] = damped[j] = T{};
      }
    }
    // The vote also brings the warp's teams back into step.
    if (!__any_sync(WHOLE_WARP, signal < signals)) return;
    if (signal >= signals) continue;

    iteration++;
    multiply<false>(team, B, stride, padded_rows, n, x, product);
    const bool blown_up = update_measurements<T>(team, model, state, iteration == 1, b, product, s);
    multiply<true>(team, B, stride, padded_n, rows, s, x);
    const R judged = update_entries<T>(team, model, state, iteration % period == 0, blown_up, x, x, damped,
                                       variance + signal * n, activity + signal * n);
    const Status outcome = within_limit(judged, iteration, max_iter);
    if (outcome != RUNNING) {
      team.sync();  // with groups, other lanes wrote these entries
      for (int j = team.rank; j < n; j += TEAM) estimate[signal * n + j] = x[j];
      if (team.rank == 0) {
        status[signal] = outcome;
        iterations[signal] = iteration;
        table[signal] = state.noise;
      }
      wants_signal = true;
    }
  }
}
