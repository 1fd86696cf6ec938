// All of expectation propagation in one launch: cuss/solvers/ep/batched.py, step for step.
//
// A block takes one signal and iterates until it stops. Its covariance matrix, with an odd row stride, and its
// vectors lie in shared memory. Threads take entries of the matrix while it is built and factored, and then
// entries of x. All blocks read the same B through the cache, from the layout that makes the loads coalesce.

#include "amp.cuh"

constexpr int TILE = 4;  // sums that stay in registers and share each load of B

template <class R>
__device__ R real_part(R a) { return a; }

template <class R>
__device__ R real_part(Complex<R> a) { return a.re; }

template <class T>
struct Work {
  int rows, n, stride;
  T *M, *e, *z;  // C and then W, where C⁻¹ = Wᴴ W; scratch; W (b - B mu)
  T *mu, *r, *x;
  Real<T> *g, *v;

  __device__ Work(unsigned char* shared, int rows, int n) : rows(rows), n(n), stride(rows | 1) {
    M = reinterpret_cast<T*>(shared), e = M + rows * stride, z = e + rows;
    mu = z + rows, r = mu + n, x = r + n;
    g = reinterpret_cast<Real<T>*>(x + n), v = g + n;
  }

  __device__ T& at(int i, int l) const { return M[i * stride + l]; }
};

// The lower triangle of C = B diag(g) Bᴴ + noise I.
template <class T, class R>
__device__ void covariance(const Block& team, const Work<T>& w, const T* transposed, R noise, R jitter) {
  for (int task = team.rank; task < (w.rows + TILE - 1) / TILE * w.rows; task += team.size) {
    const int first = task / w.rows * TILE, l = task % w.rows;
    if (l >= first + TILE) continue;
    T sum[TILE] = {};
    for (int j = 0; j < w.n; j++) {
      const T* column = transposed + j * w.rows;
      const T weighted = w.g[j] * conjugate(column[l]);
#pragma unroll
      for (int k = 0; k < TILE; k++) sum[k] = multiply_add(column[min(first + k, w.rows - 1)], weighted, sum[k]);
    }
#pragma unroll
    for (int k = 0; k < TILE; k++) {
      const int i = first + k;
      if (i < w.rows) w.at(i, l) = i == l ? T{real_part(sum[k]) * (1 + jitter) + noise} : sum[k];
    }
  }
  team.sync();
}

// Replaces the lower triangle of C by the inverse of its Cholesky factor.
template <class T>
__device__ void whiten(const Block& team, const Work<T>& w) {
  for (int p = 0; p < w.rows; p++) {
    // The scaled pivot row: W's up to the diagonal, and beyond it C's, which mirrors the column below.
    const Real<T> scale = rsqrt(real_part(w.at(p, p)));
    for (int l = team.rank; l < w.rows; l += team.size) {
      w.e[l] = l == p ? T{scale} : scale * (l < p ? w.at(p, l) : conjugate(w.at(l, p)));
    }
    team.sync();
    for (int task = p * w.rows + team.rank; task < w.rows * w.rows; task += team.size) {
      const int i = task / w.rows, l = task % w.rows;
      if (l > i) continue;
      w.at(i, l) = i == p ? w.e[l] : multiply_add(T{} - conjugate(w.e[i]), w.e[l], l == p ? T{} : w.at(i, l));
    }
    team.sync();
  }
}

// Leaves b - B x in e.
template <class T>
__device__ void residual(const Block& team, const Work<T>& w, const T* transposed, const T* b, const T* x) {
  for (int i = team.rank; i < w.rows; i += team.size) {
    T sum{};
    for (int j = 0; j < w.n; j++) sum = multiply_add(transposed[j * w.rows + i], x[j], sum);
    w.e[i] = b[i] - sum;
  }
  team.sync();
}

// Sets r and v, and x to the Gaussians' posterior mean. Updates the typical v and, if it is learned, the noise.
template <class T, class R, int K>
__device__ void cavities(const Block& team, const Work<T>& w, const Model<R>& model, State<R, K>& state,
                         const T* matrix) {
  for (int i = team.rank; i < w.rows; i += team.size) {
    T sum{};
    for (int l = 0; l <= i; l++) sum = multiply_add(w.at(i, l), w.e[l], sum);
    w.z[i] = sum;
  }
  team.sync();
  R fitted = 0, precision = 0;
  for (int j = team.rank; j < w.n; j += team.size) {
    R k = 0;
    T pull{};
    for (int first = 0; first < w.rows; first += TILE) {
      const int end = min(first + TILE, w.rows);
      T white[TILE] = {};
      for (int l = 0; l < end; l++) {
        const T entry = matrix[l * w.n + j];
#pragma unroll
        for (int i = 0; i < TILE; i++) {
          if (l <= first + i && first + i < end) white[i] = multiply_add(w.at(first + i, l), entry, white[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < TILE; i++) {
        if (first + i < end) k += abs2(white[i]), pull = multiply_add(conjugate(white[i]), w.z[first + i], pull);
      }
    }
    const R g = w.g[j], total = k == 0 ? g + min(state.v, R(1)) : 1 / k;
    w.v[j] = max(total - g, R(1e-4) * g);
    w.r[j] = w.mu[j] + total * pull;
    w.x[j] = w.mu[j] + g * pull;
    fitted += g * k;
    precision += reciprocal(w.v[j]);
  }
  state.v = w.n / team.sum(precision);
  if (!model.learn_noise) return;
  R energy = 0;
  for (int l = team.rank; l < w.rows; l += team.size) {
    T s{};
    for (int i = l; i < w.rows; i++) s = multiply_add(conjugate(w.at(i, l)), w.z[i], s);
    energy += abs2(state.noise * s);
  }
  const R noise = (team.sum(energy + state.noise * fitted) + state.leftover) / model.measurements;
  state.noise = max(noise, state.noise_floor);
}

template <class R>
struct Totals {
  R change, size, t;
};

// Sets x, the variance and the activity, and takes a step of EM on a learned prior.
template <class T, class R, int K>
__device__ Totals<R> denoise(const Block& team, const Work<T>& w, const Model<R>& model, State<R, K>& state,
                             R* variance, R* activity) {
  constexpr R half_parts = R(0.5) * Scalar<T>::parts;
  const bool learn = model.prior == nullptr;
  auto posterior_of = [&](int j, R in_play) {
    const Mixture<R, K> prior = learn ? state.learned : prior_of_entry<K>(model.prior, w.n, j);
    return Posterior<R, K>(prior, abs2(w.r[j]), w.v[j], half_parts, in_play);
  };
  if (model.group_size) {  // the activity holds each member's evidence, and the variance its group's chance
    for (int j = team.rank; j < w.n; j += team.size) activity[j] = posterior_of(j, 1).evidence;
    team.sync();
    for (int j = team.rank; j < w.n; j += team.size) {
      R log_odds = 0;
      for (int i = 0; i < model.group_size; i++) log_odds += activity[j - j % model.group_size + i];
      variance[j] = sigmoid(log_odds + model.group_log_odds);
    }
    team.sync();
  }
  R change = 0, size = 0, t = 0, counts[K] = {}, moments[K] = {};
  for (int j = team.rank; j < w.n; j += team.size) {
    const Posterior<R, K> posterior = posterior_of(j, model.group_size ? variance[j] : R(1));
    const T mean = posterior.gain * w.r[j];
    change += abs2(mean - w.x[j]), size += abs2(mean), t += posterior.variance;
    w.x[j] = mean, variance[j] = posterior.variance, activity[j] = posterior.activity();
    if (!learn) continue;
#pragma unroll
    for (int k = 0; k < K; k++) {
      const R shrink = state.learned.variance[k] * reciprocal(state.learned.variance[k] + w.v[j]);
      counts[k] += posterior.share[k];
      moments[k] += posterior.share[k] * shrink * (shrink * abs2(w.r[j]) + w.v[j]);
    }
  }
  if (learn) {
#pragma unroll
    for (int k = 0; k < K; k++) {
      const R count = team.sum(counts[k]) + R(1e-6);
      state.learned.log_weight[k] = fast_log(count / w.n);
      if (k) state.learned.variance[k] = max(team.sum(moments[k]) / count, 4 * state.v);
    }
  }
  return {team.sum(change), team.sum(size), team.sum(t) / model.columns};
}

// Moves each entry's Gaussian towards the one that matches its posterior, less far after every stall.
template <class T, class R, int K>
__device__ void match(const Block& team, const Work<T>& w, State<R, K>& state, Totals<R> now, const R* variance) {
  if (now.t >= state.least_t && now.change >= state.least_change) state.stalls += 1;
  if (now.t < state.least_t && 2 * now.t < state.t) state.stalls *= R(0.5);
  state.least_t = min(state.least_t, now.t);
  state.least_change = min(state.least_change, now.change);
  const R weight = R(0.7) / (1 + state.stalls / 30), most_share = R(0.9) / (1 + abs2(state.stalls / 120));
  for (int j = team.rank; j < w.n; j += team.size) {
    const R share = min(max(variance[j] / w.v[j], R(1e-4)), most_share), ratio = share / (1 - share);
    w.mu[j] = w.mu[j] + weight * (w.x[j] + ratio * (w.x[j] - w.r[j]) - w.mu[j]);
    w.g[j] += weight * (ratio * w.v[j] - w.g[j]);
  }
  state.t += weight * (now.t - state.t);
}

// instances: {float, double, Complex<float>, Complex<double>} x {2, 4}
template <class T, int K>
__global__ void __launch_bounds__(256, sizeof(Real<T>) == 4 ? 2 : 1)
    ep(const T* matrix, const T* transposed, const T* measured, const Real<T>* power, Real<T> jitter,
       Real<T>* table, T* estimate, Real<T>* variance, Real<T>* activity, signed char* status, int* iterations,
       const Real<T>* gains, const Real<T>* prior, int rows, int n, int measurements, int columns, int group_size,
       Real<T> group_log_odds, Real<T> least_squares_gain, bool orthogonal, bool learn_noise, bool textbook,
       Real<T> tol, Real<T> resolution, int max_iter, int period) {
  using R = Real<T>;
  const Model<R> model{gains, prior, rows, n, measurements, columns, group_size, group_log_odds,
                       least_squares_gain, orthogonal, learn_noise, textbook, tol, resolution, max_iter, period};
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
    team.sync();
    covariance(team, w, transposed, state.noise, jitter);
    whiten(team, w);
    residual(team, w, transposed, b, w.mu);
    cavities(team, w, model, state, matrix);
    const Totals<R> now = denoise(team, w, model, state, variance, activity);
    match(team, w, state, now, variance);
    if (++iteration % period) continue;

    residual(team, w, transposed, b, w.x);
    R misfit = 0;
    for (int i = team.rank; i < rows; i += team.size) misfit += abs2(w.e[i]);
    const bool settled = now.change <= tol * tol * columns * now.t && now.t >= R(0.8) * state.t;
    if (iteration >= max_iter) outcome = MAX_ITER;
    if (state.stalls > 200) outcome = STALLED;
    if (settled || now.change < resolution * resolution * now.size) outcome = CONVERGED;
    if (!(team.sum(misfit) <= state.misfit_limit) || !isfinite(now.change + now.t)) outcome = DIVERGED;
  }
  for (int j = team.rank; j < n; j += team.size) estimate[j] = w.x[j];
  if (team.rank == 0) status[signal] = outcome, iterations[signal] = iteration, table[signal] = state.noise;
}
