// The Fourier transform of one real sequence, along the lanes, for circular convolutions. Those need the
// frequencies in no particular order, so none is spent on sorting them. Frequency 0 comes first.
//
// The sequence is a polynomial modulo z^points - 1, and its spectrum is its remainders by all linear factors.
//
//   z^4h - 1  = (z^2h - 1)(z^2h + 1)   in real sums and differences. The first factor is split again. Of the
//                                      second's, z^h - i says all about a real sequence.
//   z^2h - w² = (z^h - w)(z^h + w)     in butterflies: low ± w high.
//
// When a remainder is down to a pair of packs, each butterfly is followed by a zip, which brings the halves of
// both results opposite each other for the next.

#include "cpu/shuffle.h"

class Fft {
  using F = Pack<float>;
  using C = Complex<F>;
  static constexpr int L = LANES<float>, STAGES = __builtin_ctz(2 * L);

  // Of the sequence, and of its last real remainder, which is too short to halve and is taken as complex.
  const int packs, rest;

 public:
  const int length;  // of a spectrum, in packs

  // `points` is a power of two, and at least two packs.
  __attribute__((noinline)) Fft(Worker& worker, int points)
      : packs(points / L),
        rest(min(packs, 4)),
        length(rest + (packs - rest) / 2),
        splits(worker.scratch<Split>(length * __builtin_ctz(packs))),
        roots(worker.scratch<C>(length / 2 * STAGES)) {
    plan(0, rest, 0);
    for (int h = packs / 4; 4 * h > rest; h /= 2) plan(place_of(h), h, 0.25);
  }

  // Overwrites `x`.
  __attribute__((noinline, flatten)) void forward(F* x, C* spectrum) const {
    for (int h = packs / 4; 4 * h > rest; h /= 2) {
      for (int i = 0; i < h; i++) {
        const F a = x[i], b = x[h + i], c = x[2 * h + i], d = x[3 * h + i];
        x[i] = a + c, x[h + i] = b + d;
        spectrum[place_of(h) + i] = {a - c, b - d};
      }
    }
    for (int i = 0; i < rest; i++) spectrum[i] = {x[i], 0};
    for (const Split* s = splits; s < splits + split_count; s++) {
      split(spectrum[s->low], spectrum[s->high], {s->root.re, s->root.im});
    }
    in_lanes<true>(spectrum, roots, length / 2);
  }

  // Gives `points` times the sequence, and overwrites `spectrum`.
  __attribute__((noinline, flatten)) void inverse(C* spectrum, F* x) const {
    in_lanes<false>(spectrum, roots, length / 2);
    for (const Split* s = splits + split_count; s-- > splits;) {
      join(spectrum[s->low], spectrum[s->high], {s->root.re, s->root.im});
    }
    for (int i = 0; i < rest; i++) x[i] = spectrum[i].re;
    for (int h = 2; h <= packs / 4; h *= 2) {
      for (int i = 0; i < h; i++) {
        const F a = x[i], b = x[h + i];
        const C twisted = F(2) * spectrum[place_of(h) + i];  // it stands for its conjugate too
        x[i] = a + twisted.re, x[2 * h + i] = a - twisted.re;
        x[h + i] = b + twisted.im, x[3 * h + i] = b - twisted.im;
      }
    }
  }

 private:
  // A butterfly between whole packs.
  struct Split {
    int low, high;
    Complex<float> root;
  };

  Split* const splits;
  int split_count = 0;
  C* const roots;  // [pair][stage]

  // Where the complex remainder of h packs lies in a spectrum.
  static int place_of(int h) { return h + 2; }

  static C times(C a, C b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

  static void split(C& low, C& high, C root) {
    const C turned = times(high, root);
    high = low - turned, low = low + turned;
  }

  static void join(C& low, C& high, C root) {
    const C turned = low - high;
    low = low + high, high = times(turned, conjugate(root));
  }

  // The butterflies inside pairs. Each waits for the one before, so a tile of pairs goes through them together.
  template <bool FORWARD, int TILE = REGISTERS / 6>
  static void in_lanes(C* spectrum, const C* root, int pairs) {
    for (; pairs >= TILE; pairs -= TILE, spectrum += 2 * TILE, root += STAGES * TILE) {
      C low[TILE], high[TILE];
#pragma GCC unroll 8
      for (int i = 0; i < TILE; i++) low[i] = spectrum[2 * i], high[i] = spectrum[2 * i + 1];
#pragma GCC unroll 8
      for (int step = 0; step < STAGES; step++) {
#pragma GCC unroll 8
        for (int i = 0; i < TILE; i++) {
          if constexpr (FORWARD) {
            if (step) shuffle<Zip>(low[i], high[i]);
            split(low[i], high[i], root[i * STAGES + step]);
          } else {
            if (step) shuffle<Unzip>(low[i], high[i]);
            join(low[i], high[i], root[i * STAGES + STAGES - 1 - step]);
          }
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < TILE; i++) spectrum[2 * i] = low[i], spectrum[2 * i + 1] = high[i];
    }
    if constexpr (TILE > 1) in_lanes<FORWARD, TILE - 1>(spectrum, root, pairs);
  }

  static Complex<float> unit(double turns) {
    const double angle = 6.283185307179586 * turns;
    return {float(__builtin_cos(angle)), float(__builtin_sin(angle))};
  }

  // Lists the butterflies of the `count` packs from `first`, which are a remainder by z^h - unit(turns).
  __attribute__((noinline)) void plan(int first, int count, double turns) {
    if (count == 2) return plan_pair(roots + first / 2 * STAGES, turns);
    const int half = count / 2;
    for (int i = first; i < first + half; i++) splits[split_count++] = {i, i + half, unit(turns / 2)};
    plan(first, half, turns / 2);
    plan(first + half, half, turns / 2 + 0.5);
  }

  // At each stage a lane holds the remainder that its lowest bits name, the latest choice in the lowest.
  static void plan_pair(C* root, double turns) {
    for (int stage = 0; stage < STAGES; stage++) {
      for (int choices = 0; choices < 1 << stage; choices++) {
        double own = turns;
        for (int bit = stage - 1; bit >= 0; bit--) own = (own + (choices >> bit & 1)) / 2;
        const Complex<float> w = unit(own / 2);
        for (int lane = choices; lane < L; lane += 1 << stage) set_lane(root[stage], lane, w);
      }
    }
  }
};
