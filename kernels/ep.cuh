// One iteration of expectation propagation for one signal: cuss/solvers/ep/batched.py, step for step.
//
// The products with B differ between the processors. A `Products` has
//
//   covariance(w, put)          calls put(i, l, entry of B diag(g) Bᴴ) for the lower triangle
//   residual(w, b, x)           leaves b - B x in e
//   for_each_column(w, visit)   calls visit(j, ‖W B_j‖², B_jᴴ e), where e = Wᴴ z

#include "state.cuh"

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

// Replaces the lower triangle of C by the inverse of its Cholesky factor.
template <class Team, class T>
__device__ void whiten(const Team& team, const Work<T>& w) {
  for (int p = 0; p < w.rows; p++) {
    // The scaled pivot row: W's up to the diagonal, and beyond it C's, which mirrors the column below.
    const Real<T> scale = rsqrt(real_part(w.at(p, p)));
    for (int l = team.rank; l < w.rows; l += team.size) {
      w.e[l] = l == p ? T{scale} : scale * (l < p ? w.at(p, l) : conjugate(w.at(l, p)));
    }
    team.sync();
    team.for_triangle(p, w.rows, [&](int i, int l) {
      w.at(i, l) = i == p ? w.e[l] : multiply_add(T{} - conjugate(w.e[i]), w.e[l], l == p ? T{} : w.at(i, l));
    });
    team.sync();
  }
}

// Sets r and v, and x to the Gaussians' posterior mean. Updates the typical v and, if it is learned, the noise.
template <class Team, class T, class R, int K, class Table, class Products>
__device__ void cavities(const Team& team, const Work<T>& w, const Model<R, Table>& model, State<R, K>& state,
                         const Products& products) {
  for (int i = team.rank; i < w.rows; i += team.size) {
    T sum{};
    for (int l = 0; l <= i; l++) sum = multiply_add(w.at(i, l), w.e[l], sum);
    w.z[i] = sum;
  }
  team.sync();
  R energy = 0, fitted = 0, precision = 0;
  for (int l = team.rank; l < w.rows; l += team.size) {
    T s{};
    for (int i = l; i < w.rows; i++) s = multiply_add(conjugate(w.at(i, l)), w.z[i], s);
    w.e[l] = s;
    energy += abs2(state.noise * s);
  }
  products.for_each_column(w, [&](int j, R k, T pull) {
    const R g = w.g[j], total = select(k == 0, g + min(state.v, R(1)), 1 / k);
    w.v[j] = max(total - g, R(1e-4) * g);
    w.r[j] = w.mu[j] + total * pull;
    w.x[j] = w.mu[j] + g * pull;
    fitted += g * k;
    precision += reciprocal(w.v[j]);
  });
  state.v = w.n / team.sum(precision);
  if (!model.learn_noise) return;
  const R noise = (team.sum(energy + state.noise * fitted) + state.leftover) / model.measurements;
  state.noise = max(noise, state.noise_floor);
}

// Sets x, the variance and the activity, and takes a step of EM on a learned prior.
template <class Team, class T, class R, int K, class Table>
__device__ Totals<R> denoise(const Team& team, const Work<T>& w, const Model<R, Table>& model, State<R, K>& state,
                             R* variance, R* activity) {
  const R half_parts = 0.5 * Scalar<T>::parts;
  const bool learn = model.prior == nullptr;
  auto posterior_of = [&](int j, R in_play) {
    const Mixture<R, K> prior = learn ? state.learned : prior_of_entry<R, K>(model.prior, w.n, j);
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
template <class Team, class T, class R, int K>
__device__ void match(const Team& team, const Work<T>& w, State<R, K>& state, Totals<R> now, const R* variance) {
  state.count_stalls(now.t, now.change);
  const R weight = R(0.7) / (1 + state.stalls / 30), most_share = R(0.9) / (1 + abs2(state.stalls / 120));
  for (int j = team.rank; j < w.n; j += team.size) {
    const R share = min(max(variance[j] / w.v[j], R(1e-4)), most_share), ratio = share / (1 - share);
    w.mu[j] = w.mu[j] + weight * (w.x[j] + ratio * (w.x[j] - w.r[j]) - w.mu[j]);
    w.g[j] += weight * (ratio * w.v[j] - w.g[j]);
  }
  state.t += weight * (now.t - state.t);
}

template <class Team, class T, class R, int K, class Table, class Products>
__device__ R iterate(const Team& team, const Work<T>& w, const Model<R, Table>& model, State<R, K>& state,
                     bool may_stop, const Products& products, R jitter, const T* b, R* variance, R* activity) {
  team.sync();
  products.covariance(w, [&](int i, int l, T sum) {
    w.at(i, l) = i == l ? T{real_part(sum) * (1 + jitter) + state.noise} : sum;
  });
  team.sync();
  whiten(team, w);
  products.residual(w, b, w.mu);
  cavities(team, w, model, state, products);
  const Totals<R> now = denoise(team, w, model, state, variance, activity);
  match(team, w, state, now, variance);
  if (!may_stop) return RUNNING;

  products.residual(w, b, w.x);
  R misfit = 0;
  for (int i = team.rank; i < w.rows; i += team.size) misfit += abs2(w.e[i]);
  return verdict(model, state, now, !(team.sum(misfit) <= state.misfit_limit), 200);
}
