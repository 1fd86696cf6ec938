// Belief propagation with means and variances.
//
//   csbp_gaussian_checks      mean, var -> precision, shift     four lanes for each check of each signal
//   csbp_gaussian_variables   precision, shift -> mean, var     a thread for each variable of each signal
//
// Messages are [signal][edge], with the edges of a check side by side, so four of them fill a memory sector.

#include "csbp_gaussian.cuh"
#include "team.cuh"

__global__ void csbp_gaussian_checks(const double* value, const int* starts, const double* y,
                                     const double* noise, const double* mean, const double* var,
                                     double* precision, double* shift, const signed char* status,
                                     int signals, int m, int edges) {
  const Lanes<4> team;
  const long long node = (long long)blockIdx.x * (blockDim.x / team.size) + team.index, signal = node / m;
  if (signal >= signals || status[signal] != RUNNING) return;
  const int first = starts[node % m], last = starts[node % m + 1];
  const long long row = signal * edges;
  Terms<double> terms;
  for (int e = first + team.rank; e < last; e += team.size) {
    terms += Terms<double>::of(value[e], mean[row + e], var[row + e]);
  }
  terms.fit = team.sum(terms.fit);
  terms.spread = team.sum(terms.spread);
  const Check<double> check = terms.against(y[node], noise[node]);
  for (int e = first + team.rank; e < last; e += team.size) {
    const Likelihood<double> sent = check.sends(value[e], mean[row + e], var[row + e]);
    precision[row + e] = sent.precision;
    shift[row + e] = sent.shift;
  }
}

// instances: {2, 3}
template <int K>
__global__ void __launch_bounds__(128, 1)
csbp_gaussian_variables(const int* by_variable, const int* starts, const double* law, const double* odds,
                        const double* precision, const double* shift, double* mean, double* var,
                        double* evidence, double* x, double* variance, double* activity,
                        const signed char* status, int signals, int n, int edges, double step) {
  const long long node = global_thread(), signal = node / n;
  if (signal >= signals || status[signal] != RUNNING) return;
  const auto edge = [&](int i) { return signal * edges + by_variable[i]; };
  const Belief<double> belief = update_variable<K>(
      law, odds[node], starts[node % n], starts[node % n + 1], step,
      [&](int i) { return Likelihood<double>{precision[edge(i)], shift[edge(i)]}; },
      [&](int i) -> double& { return mean[edge(i)]; }, [&](int i) -> double& { return var[edge(i)]; });
  x[node] = belief.x;
  variance[node] = belief.variance;
  activity[node] = belief.activity;
  evidence[node] = belief.evidence;
}
