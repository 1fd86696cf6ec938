// Belief propagation with means and variances. cuss/solvers/csbp/gaussian.py has the equations.
//
//   csbp_gaussian_checks      mean, var -> precision, shift     four lanes for each check of each signal
//   csbp_gaussian_variables   precision, shift -> mean, var     a thread for each variable of each signal
//
// Messages are [signal][edge], with the edges of a check side by side, so four of them fill a memory sector.

#include "common.cuh"
#include "denoise.cuh"
#include "team.cuh"

constexpr double MARGIN = 1 + 1e-14;  // keeps a sum less one of its terms above the sum's rounding error
constexpr double LEAST_PRECISION = 1e-8;

__global__ void csbp_gaussian_checks(const double* value, const int* starts, const double* y,
                                     const double* noise, const double* mean, const double* var,
                                     double* precision, double* shift, const signed char* status,
                                     int signals, int m, int edges) {
  const Lanes<4> team;
  const long long node = (long long)blockIdx.x * (blockDim.x / team.size) + team.index, signal = node / m;
  if (signal >= signals || status[signal] != RUNNING) return;
  const int first = starts[node % m], last = starts[node % m + 1];
  const long long row = signal * edges;
  double fit = 0, spread = 0;
  for (int e = first + team.rank; e < last; e += team.size) {
    fit += value[e] * mean[row + e];
    spread += abs2(value[e]) * var[row + e];
  }
  const double residual = y[node] - team.sum(fit);
  spread = noise[node] + MARGIN * team.sum(spread);
  for (int e = first + team.rank; e < last; e += team.size) {
    const double a = value[e], gain = a / (spread - a * a * var[row + e]);
    shift[row + e] = gain * (residual + a * mean[row + e]);
    precision[row + e] = gain * a;
  }
}

// `law` holds the log shares of the K components, then their variances.
// instances: {2, 3}
template <int K>
__global__ void __launch_bounds__(128, 1)
csbp_gaussian_variables(const int* by_variable, const int* starts, const double* law, const double* odds,
                        const double* precision, const double* shift, double* mean, double* var,
                        double* evidence, double* x, double* variance, double* activity,
                        const signed char* status, int signals, int n, int edges, double step) {
  const long long node = global_thread(), signal = node / n;
  if (signal >= signals || status[signal] != RUNNING) return;
  const int first = starts[node % n], last = starts[node % n + 1];
  const long long row = signal * edges;
  Mixture<double, K> prior = prior_of_entry<K>(law, 1, 0);
#pragma unroll
  for (int k = 1; k < K; k++) prior.log_weight[k] += odds[node];

  double total = 0, pull = 0;
  for (int i = first; i < last; i++) {
    total += precision[row + by_variable[i]];
    pull += shift[row + by_variable[i]];
  }
  total = MARGIN * total + LEAST_PRECISION;
  for (int i = first; i < last; i++) {
    const long long e = row + by_variable[i];
    const double v = 1 / (total - precision[e]), r = v * (pull - shift[e]);
    const Posterior<double, K> sent(prior, r * r, v, 0.5);
    mean[e] += step * (sent.gain * r - mean[e]);
    var[e] += step * (sent.variance - var[e]);
  }
  const double r = pull / total;
  const Posterior<double, K> belief(prior, r * r, 1 / total, 0.5);
  x[node] = belief.gain * r;
  variance[node] = belief.variance;
  activity[node] = belief.activity();
  // Only groups use this, and their laws are a point mass and a unit Gaussian.
  evidence[node] = (pull * pull / (1 + total) - log1p(total)) / 2;
}
