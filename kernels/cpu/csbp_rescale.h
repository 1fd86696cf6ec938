// Between the density of x and that of `scale` x, for 0 ≤ scale < 1, by linear interpolation.
//
// Neighbouring points land near each other. So a pack finds what it needs in a window of one pack's width,
// by a permutation where a gather would cost ten times as much.

#include "cpu/shuffle.h"
#include "csbp_density.cuh"

// Copies a density from the order of the grid to `line[position]`.
inline void unroll(const Pack<float>* circle, int points, float* line) {
  constexpr int L = LANES<float>;
  for (int k = 0; k < points / 2; k += L) {
    circle[k / L].store(line + k);
    circle[(points / 2 + k) / L].store(line + k - points / 2);
  }
}

// The mass that lands between two points is shared by them. `line` is room for `unroll`, and a pack more.
__attribute__((noinline)) void shrink(Pack<float>* density, int points, float scale, float* line) {
  using F = Pack<float>;
  constexpr int L = F::lanes;
  unroll(density, points, line);
  for (int i = 0; i < points / L; i++) density[i] = 0;

  const int end = points / 2, reach = min((int(scale * end + 1) / L + 1) * L, end);
  const float inverse = 1 / max(scale, 1e-20f);
  const auto first_from = [&](F t) { return rounded_up(min(max(t * inverse, -end), end)); };
  // The most points that land between two, rounding allowed for, or else a whole window.
  const int taps = min(inverse + 1.01f, float(L));
  F last_upper = 0;
  for (int lowest = -reach; lowest < reach; lowest += L) {
    const F t = lowest + F::count();
    const Indices first = first_from(t), stop = first_from(t + 1);
    F mass = 0, upper = 0;  // all that lands from t up to t + 1, and the part of it that goes to t + 1
    for (int window = first[0]; window < stop[L - 1]; window += L) {
      const Indices until = stop - window < L ? stop - window : L + Indices{};
      Indices index = first > window ? first - window : Indices{};
      F fraction = scale * as_numbers(index + window) - t;
      for (int tap = 0; tap < taps; tap++, index += 1, fraction += scale) {
        const F landed = select(Mask<float>{index < until}, look_up(line + window, index), 0);
        mass += landed, upper += landed * fraction;
      }
    }
    density[(lowest & (points - 1)) / L] = mass - upper + shuffled<Previous>(last_upper, upper);
    last_upper = upper;
  }
}

// Each point k reads the value at `scale` k.
__attribute__((noinline)) void stretch(Pack<float>* values, int points, float scale, float* line) {
  using F = Pack<float>;
  constexpr int L = F::lanes;
  unroll(values, points, line);
  F k = F::count() - points / 2;
  for (int lowest = -points / 2; lowest < points / 2; lowest += L, k += L) {
    const int window = floor(scale * lowest);
    const F place = scale * k - window;
    const Indices index = truncated(min(place, L - 1));
    const F lower = look_up(line + window, index), upper = look_up(line + window + 1, index);
    values[(lowest & (points - 1)) / L] = between(lower, upper, place - as_numbers(index));
  }
}
