// The posterior of an entry of a Gaussian mixture seen through Gaussian noise: cuss/priors/mixture.py.
// It depends on the observation r only through its energy |r|², and its mean is gain * r.

#include "common.cuh"

// Component 0 is the inactive one.
template <class R, int K>
struct Mixture {
  R log_weight[K], variance[K];
};

// A prior for each entry: the log weights [K][n], then the variances [K][n].
template <int K, class R>
__device__ Mixture<R, K> prior_of_entry(const R* table, int n, int entry) {
  Mixture<R, K> prior;
#pragma unroll
  for (int k = 0; k < K; k++) {
    prior.log_weight[k] = __ldg(table + (long long)k * n + entry);
    prior.variance[k] = __ldg(table + (long long)(K + k) * n + entry);
  }
  return prior;
}

template <class R>
__device__ R sigmoid(R log_odds) {
  return reciprocal(1 + fast_exp(-max(log_odds, R(-60))));
}

template <class R, int K>
struct Posterior {
  R share[K];  // the probability of each component
  R evidence;  // log p(r) - log p(r | inactive)
  R gain, variance;

  // `half_parts` is 1/2 for a real entry and 1 for a complex one. `in_play` is the posterior probability
  // that the entry's group is active.
  __device__ Posterior(const Mixture<R, K>& prior, R energy, R v, R half_parts, R in_play = 1) {
    R precision[K], inactive = 0, top = 0, sum = 0;
#pragma unroll
    for (int k = 0; k < K; k++) {
      precision[k] = reciprocal(prior.variance[k] + v);
      const R likelihood = half_parts * (fast_log(precision[k]) - energy * precision[k]);
      share[k] = prior.log_weight[k] + likelihood;
      if (k == 0) inactive = likelihood;
      top = k == 0 ? share[k] : max(top, share[k]);
    }
#pragma unroll
    for (int k = 0; k < K; k++) {
      share[k] = fast_exp(share[k] - top);
      sum += share[k];
    }
    evidence = top - inactive + fast_log(sum);

    const R scale = in_play * reciprocal(sum);
    R loss = 0, spread = 0;
    gain = 0;
#pragma unroll
    for (int k = 0; k < K; k++) {
      share[k] = share[k] * scale + (k == 0 ? 1 - in_play : 0);
      gain += share[k] * prior.variance[k] * precision[k];
      loss += share[k] * v * precision[k];
    }
    // The spread of the gains comes from 1 - gain, which keeps its digits when the noise is tiny.
#pragma unroll
    for (int k = 0; k < K; k++) spread += share[k] * abs2(v * precision[k] - loss);
    variance = v * gain + energy * spread;
  }

  __device__ R activity() const {
    R sum = 0;
#pragma unroll
    for (int k = 1; k < K; k++) sum += share[k];
    return min(sum, R(1));
  }
};
