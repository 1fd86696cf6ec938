// Belief propagation with densities, but for the transforms. cuss/solvers/csbp/density.py has the method.
// F is one grid point's number, or a pack of neighbouring points.

#include "common.cuh"
#include "denoise.cuh"

constexpr float FLOOR = 1e-7f;
constexpr float LEAST_LOG = -55;

// The grid is circular and `points` is a power of two: `k & (points - 1)` is the index of position k.
__device__ inline int position(int index, int points) { return index < points / 2 ? index : index - points; }

template <class F>
__device__ F between(F lower, F upper, F fraction) { return lower + fraction * (upper - lower); }

// Calls `give(i, product)` with `offset` times every `factor` but the i-th, from the last i to the first.
// `before(i)` is room for one number. Both it and `factor(i)` are read before `give(i, ·)`, and never after.
template <class C, class Factor, class Before, class Give>
__device__ void leave_one_out(int degree, C offset, Factor factor, Before before, Give give) {
  const C zero{0, 0};
  C product = offset;
#pragma unroll 4
  for (int i = 0; i < degree; i++) {
    before(i) = product;
    product = multiply_add(product, factor(i), zero);
  }
  product = {1, 0};
#pragma unroll 4
  for (int i = degree - 1; i >= 0; i--) {
    const C others = multiply_add(before(i), product, zero);
    product = multiply_add(product, factor(i), zero);
    give(i, others);
  }
}

template <class F>
__device__ F damped(F message, F fresh, float step) {
  return (1 - step) * message + step * max(fresh, F(FLOOR));
}

// A variable's posterior, in spacings of the grid.
struct Moments {
  float evidence, activity, mean, variance;
};

// Turns `belief` from the log likelihood of all checks into the posterior. `top` is the largest value among
// this member's part of it, and `position(i)` is where `belief[i]` lies.
template <class Team, class F, class Position>
__device__ Moments believe(const Team& team, F* belief, F top, const F* inactive_law, const F* active_law,
                           int length, float odds, Position position) {
  const float peak = team.largest(top);
  F inactive_part = 0, active_part = 0;
  for (int i = team.rank; i < length; i += team.size) {
    belief[i] = fast_exp(max(belief[i] - peak, F(LEAST_LOG)));
    inactive_part += belief[i] * inactive_law[i];
    active_part += belief[i] * active_law[i];
  }
  const float inactive = team.sum(inactive_part), active = team.sum(active_part);
  const float evidence = log(active) - log(inactive), activity = sigmoid(odds + evidence);
  const float off = sigmoid(-(odds + evidence)) / inactive, on = activity / active;

  F mean_part = 0, variance_part = 0;
  for (int i = team.rank; i < length; i += team.size) {
    belief[i] *= off * inactive_law[i] + on * active_law[i];
    mean_part += belief[i] * position(i);
  }
  const float mean = team.sum(mean_part);
  for (int i = team.rank; i < length; i += team.size) variance_part += belief[i] * abs2(position(i) - mean);
  return {evidence, activity, mean, team.sum(variance_part)};
}
