// Philox4x64-10, bit for bit the generator of NumPy's `Philox`, turned into uniform or normal numbers.
//
// A stream is a table. One counter value gives eight numbers, two from each word, and every row starts at a
// counter of its own, so a row does not depend on which others are drawn with it.

#include "common.cuh"

using Word = unsigned long long;

// The CPU has its own ways to a 128-bit product, whose low word is returned, and to the sine and cosine.
#ifndef __cpu__
__device__ inline Word multiply_wide(Word a, Word b, Word& high) { return high = __umul64hi(a, b), a * b; }
__device__ inline void turn(float half_turns, float* sine, float* cosine) { sincospif(half_turns, sine, cosine); }
__device__ inline void turn(double half_turns, double* sine, double* cosine) { sincospi(half_turns, sine, cosine); }
#endif

__device__ inline long long counters_per_row(long long width) { return (width + 7) / 8; }

template <int ROUNDS, class W>
__device__ void philox_rounds(W (&w)[4], Word key0, Word key1) {
  constexpr Word multiplier0 = 0xD2E7470EE14C6C93ull, multiplier1 = 0xCA5A826395121157ull;
  W high0, high1;
  W low0 = multiply_wide(multiplier0, w[0], high0), low1 = multiply_wide(multiplier1, w[2], high1);
  w[0] = high1 ^ w[1] ^ key0;
  w[1] = low1;
  w[2] = high0 ^ w[3] ^ key1;
  w[3] = low0;
  if constexpr (ROUNDS > 1) philox_rounds<ROUNDS - 1>(w, key0 + 0x9E3779B97F4A7C15ull, key1 + 0xBB67AE8584CAA73Bull);
}

// W is a word, or on the CPU a register of them.
template <class W>
__device__ void philox(W counter, Word key0, Word key1, W (&w)[4]) {
  w[0] = counter + 1;  // NumPy counts up before it draws
  w[1] = w[2] = w[3] = W{};
  philox_rounds<10>(w, key0, key1);
}

// Strictly between 0 and 1, from half a word.
template <class Number>
__device__ auto uniform(Number bits) { return (bits + 0.5) / 4294967296.0; }

// Two normal numbers from two uniform ones. The logarithm is in double precision, since float rounds the largest to 1.
template <class R, class Uniform>
__device__ void box_muller(Uniform low, Uniform high, R& first, R& second) {
  const R radius = sqrt(R(-2 * fast_log(low)));
  turn(R(2 * high), &second, &first);
  first *= radius;
  second *= radius;
}
