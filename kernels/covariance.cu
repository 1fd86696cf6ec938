// One pass of coordinate descent on the devices' powers: cuss/solvers/antennas/descent.py.
//
// A block takes a trial and visits its devices in turn. A warp takes a row of an m x m matrix and its lanes
// the columns, so reads are contiguous. A thread updates the very entries of the inverse that it reads.
// The pilot and u = inverse * pilot lie in shared memory: 2 m numbers.

#include "covariance.cuh"
#include "team.cuh"

__device__ inline double warp_sum(double value) { return Lanes<32>().sum(value); }

__device__ inline Complex<double> warp_sum(Complex<double> value) {
  return {warp_sum(value.re), warp_sum(value.im)};
}

// instances: {double, Complex<double>}
template <class T>
__global__ void __launch_bounds__(512, 1)
covariance_descend(const T* pilots, const T* samples, T* inverses, double* powers, const double* ceilings,
                   const int* orders, const int* visits, int m, int n) {
  extern __shared__ __align__(16) unsigned char shared[];
  T* a = reinterpret_cast<T*>(shared);
  T* u = a + m;
  const Block block;
  const int lane = block.rank % 32, warp = block.rank / 32, warps = block.size / 32;
  const long long trial = blockIdx.x;
  const T* S = samples + trial * m * m;
  T* inverse = inverses + trial * m * m;

  for (int visit = 0; visit < visits[trial]; ++visit) {
    const long long device = orders[trial * n + visit];
    const double power = powers[trial * n + device];
    for (int i = block.rank; i < m; i += block.size) a[i] = pilots[device * m + i];
    block.sync();

    for (int i = warp; i < m; i += warps) {
      T sum{};
      for (int j = lane; j < m; j += 32) sum = multiply_add(inverse[i * m + j], a[j], sum);
      sum = warp_sum(sum);
      if (lane == 0) u[i] = sum;
    }
    block.sync();

    double k = 0, q = 0;
    for (int i = block.rank; i < m; i += block.size) k += inner(a[i], u[i]);
    for (int i = warp; i < m; i += warps) {
      T sum{};
      for (int j = lane; j < m; j += 32) sum = multiply_add(S[i * m + j], u[j], sum);
      q += inner(u[i], sum);
    }
    k = max(block.sum(k), LEAST_K);
    q = block.sum(q);

    const double change = best_change(k, q, power, ceilings[trial * n + device]);
    if (change == 0) continue;
    if (block.rank == 0) powers[trial * n + device] = power + change;
    const double weight = update_weight(change, k);
    for (int i = warp; i < m; i += warps) {
      const T factor = weight * u[i];
      for (int j = lane; j < m; j += 32)
        inverse[i * m + j] = multiply_add(factor, conjugate(u[j]), inverse[i * m + j]);
    }
  }
}
