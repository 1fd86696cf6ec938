// Belief propagation with densities: all that lies between the two cuFFT calls of an iteration.
// cuss/solvers/csbp/grid.py has the arrays.
//
//   csbp_terms      belief / likelihood, rescaled to a x     a warp for each edge of each signal
//   csbp_convolve   products of all spectra but one          a thread for each frequency of each check
//   csbp_believe    reads the sums at -a x, damps them,      a block for each variable of each signal
//                   and forms the belief and its moments
//
// Grid points and frequencies come last in every array, so neighbouring threads touch neighbouring words.

#include "csbp_density.cuh"
#include "team.cuh"

__global__ void csbp_terms(const int* variable, const float* entries, const float* __restrict__ belief,
                           const float* __restrict__ likelihood, float* __restrict__ terms,
                           const signed char* status, int signals, int n, int edges, int points) {
  const long long edge = global_thread() / 32, signal = edge / edges;
  if (signal >= signals) return;
  belief += (signal * n + variable[edge % edges]) * points;
  likelihood += edge * points;
  terms += edge * points;
  const int lane = threadIdx.x % 32, mask = points - 1;
  const float a = entries[edge], scale = fabs(a);
  const int sign = a < 0 ? -1 : 1;
  const auto sent = [&](int k) { return belief[sign * k & mask] * reciprocal(likelihood[sign * k & mask]); };

  if (status[signal] != RUNNING) {
    for (int i = lane; i < points; i += 32) terms[i] = 1;  // nothing reads the result, but cuFFT reads this
  } else if (scale == 1) {
#pragma unroll 4
    for (int i = lane; i < points; i += 32) terms[i] = sent(i);
  } else {
    // A point gathers the mass that lands within a spacing of it, which needs no atomics.
    const float inverse = 1 / max(scale, 1e-20f), end = points / 2 - 1;
    for (int i = lane; i < points; i += 32) {
      const int t = position(i, points);
      const int first = ceil(min(max((t - 1) * inverse, -end), end + 1));
      const int last = floor(max(min((t + 1) * inverse, end), -end - 1));
      float mass = 0;
      for (int k = first; k <= last; k++) mass += sent(k) * max(1 - fabs(scale * k - t), 0.0f);
      terms[i] = mass;
    }
  }
}

__global__ void csbp_convolve(const int* starts, const Complex<float>* __restrict__ spectra,
                              const Complex<float>* offsets, Complex<float>* __restrict__ others,
                              int signals, int m, int edges, int frequencies) {
  const long long thread = global_thread(), node = thread / frequencies, signal = node / m;
  if (signal >= signals) return;
  const int frequency = thread % frequencies, check = node % m;
  const int degree = starts[check + 1] - starts[check];
  const long long first = (signal * edges + starts[check]) * frequencies;
  const auto at = [&](int i) { return first + (long long)i * frequencies + frequency; };
  // Frequency 0 is the total mass.
  const auto factor = [&](int i) { return reciprocal(spectra[at(i) - frequency].re) * spectra[at(i)]; };
  leave_one_out(
      degree, offsets[thread], factor, [&](int i) -> Complex<float>& { return others[at(i)]; },
      [&](int i, Complex<float> product) { others[at(i)] = product; });
}

__device__ inline float interpolate(const float* __restrict__ values, float place, int mask) {
  const float below = floor(place), lower = values[int(below) & mask];
  return place == below ? lower : between(lower, values[(int(below) + 1) & mask], place - below);
}

__global__ void csbp_believe(const int* by_variable, const int* starts, const float* entries,
                             const float* __restrict__ sums, const float* laws, const double* spacing,
                             const double* odds, float* __restrict__ likelihood, float* __restrict__ belief,
                             double* evidence, double* x, double* variance, double* activity,
                             const signed char* status, int signals, int n, int edges, int points,
                             float step) {
  const long long node = blockIdx.x, signal = node / n;
  if (signal >= signals || status[signal] != RUNNING) return;
  const Block block;
  const int first = starts[node % n], last = starts[node % n + 1];
  const float *inactive_law = laws + signal * 2 * points, *active_law = inactive_law + points;
  belief += node * points;

  float top = -1e30f;
  for (int i = block.rank; i < points; i += block.size) {
    float total = 0;
#pragma unroll 4
    for (int slot = first; slot < last; slot++) {
      const long long edge = signal * edges + by_variable[slot];
      const float fresh = interpolate(sums + edge * points, -entries[edge] * position(i, points), points - 1);
      const float message = damped(likelihood[edge * points + i], fresh, step);
      likelihood[edge * points + i] = message;
      total += fast_log(message);
    }
    belief[i] = total;
    top = max(top, total);
  }
  const Moments moments = believe(block, belief, top, inactive_law, active_law, points, float(odds[node]),
                                  [&](int i) { return float(position(i, points)); });
  if (block.rank != 0) return;
  evidence[node] = moments.evidence;
  activity[node] = moments.activity;
  x[node] = moments.mean * spacing[signal];
  variance[node] = moments.variance * abs2(spacing[signal]);
}
