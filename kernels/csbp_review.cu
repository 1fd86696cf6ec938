// The stopping rule of belief propagation. A block reviews a signal.

#include "csbp_review.cuh"
#include "team.cuh"

__global__ void __launch_bounds__(1024, 1)
    csbp_review(const double* x, const double* variance, double* last_x, double* last_variance,
                signed char* status, int* iterations, int n, double tol, double resolution, int max_iter) {
  const int signal = blockIdx.x;
  if (status[signal] != RUNNING) return;
  const Block block;
  Movement<double> moved;
  for (long long j = (long long)signal * n + block.rank; j < (signal + 1ll) * n; j += block.size) {
    moved.add(x[j], variance[j], last_x[j], last_variance[j], tol, resolution);
  }
  const double change = block.sum(moved.change), allowed = block.sum(moved.allowed);
  if (block.rank == 0) status[signal] = verdict(change, allowed, ++iterations[signal] >= max_iter);
}
