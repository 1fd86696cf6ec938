// The stopping rule of belief propagation: cuss/solvers/csbp/loop.py.

#include "common.cuh"

// How far an iteration moved a signal's means and deviations, and how far it may move them at rest. Squared.
template <class R>
struct Movement {
  R change = 0, allowed = 0;

  __device__ void add(R x, R variance, R& last_x, R& last_variance, double tol, double resolution) {
    change += abs2(x - last_x) + abs2(sqrt(variance) - sqrt(last_variance));
    allowed += tol * tol * variance + abs2(resolution * x);
    last_x = x;
    last_variance = variance;
  }
};

__device__ inline Status verdict(double change, double allowed, bool out_of_iterations) {
  if (!isfinite(change + allowed)) return DIVERGED;
  if (change <= allowed) return CONVERGED;
  return out_of_iterations ? MAX_ITER : RUNNING;
}
