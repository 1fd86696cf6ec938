// The stopping rule of belief propagation: cuss/solvers/csbp/loop.py. A block reviews a signal.

#include "common.cuh"
#include "team.cuh"

__global__ void __launch_bounds__(1024, 1)
    csbp_review(const double* x, const double* variance, double* last_x, double* last_variance,
                signed char* status, int* iterations, int n, double tol, double resolution, int max_iter) {
  const int signal = blockIdx.x;
  if (status[signal] != RUNNING) return;
  const Block block;
  double change = 0, allowed = 0;
  for (long long j = (long long)signal * n + block.rank; j < (signal + 1ll) * n; j += block.size) {
    change += abs2(x[j] - last_x[j]) + abs2(sqrt(variance[j]) - sqrt(last_variance[j]));
    allowed += tol * tol * variance[j] + abs2(resolution * x[j]);
    last_x[j] = x[j];
    last_variance[j] = variance[j];
  }
  change = block.sum(change);
  allowed = block.sum(allowed);
  if (block.rank != 0) return;
  const int done = ++iterations[signal];
  if (!isfinite(change + allowed)) status[signal] = DIVERGED;
  else if (change <= allowed) status[signal] = CONVERGED;
  else if (done >= max_iter) status[signal] = MAX_ITER;
}
