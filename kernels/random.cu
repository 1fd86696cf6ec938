// Philox4x64-10, bit for bit the generator of NumPy's `Philox`, turned into uniform or normal numbers.
//
// The output is `rows` rows of `width` numbers. One counter value gives eight numbers, and every row starts
// at a counter of its own, so a row does not depend on which others are drawn with it.
// A thread serves one counter value.

#include "common.cuh"

using Word = unsigned long long;

__device__ inline void philox(Word counter, Word key0, Word key1, Word (&w)[4]) {
  constexpr Word multiplier0 = 0xD2E7470EE14C6C93ull, multiplier1 = 0xCA5A826395121157ull;
  w[0] = counter;
  w[1] = w[2] = w[3] = 0;
#pragma unroll
  for (int round = 0; round < 10; round++) {
    const Word low0 = multiplier0 * w[0], high0 = __umul64hi(multiplier0, w[0]);
    const Word low1 = multiplier1 * w[2], high1 = __umul64hi(multiplier1, w[2]);
    w[0] = high1 ^ w[1] ^ key0;
    w[1] = low1;
    w[2] = high0 ^ w[3] ^ key1;
    w[3] = low0;
    key0 += 0x9E3779B97F4A7C15ull;
    key1 += 0xBB67AE8584CAA73Bull;
  }
}

// Strictly between 0 and 1.
__device__ inline double uniform(unsigned bits) { return (bits + 0.5) / 4294967296.0; }

__device__ inline void turn(float half_turns, float* sine, float* cosine) { sincospif(half_turns, sine, cosine); }
__device__ inline void turn(double half_turns, double* sine, double* cosine) { sincospi(half_turns, sine, cosine); }

// What one instruction can store.
template <class R>
struct alignas(16) Pack {
  static constexpr int size = 16 / sizeof(R);
  R numbers[size];
};

// instances: {float, double}
template <class R>
__global__ void random_rows(R* out, long long rows, long long width, unsigned long long first_counter,
                            unsigned long long key0, unsigned long long key1, bool normal) {
  const long long thread = global_thread(), counters_per_row = (width + 7) / 8;
  const long long row = thread / counters_per_row, start = thread % counters_per_row * 8;
  if (row >= rows) return;
  Word words[4];
  philox(first_counter + thread + 1, key0, key1, words);  // NumPy counts up before it draws
  R numbers[8];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const double low = uniform(unsigned(words[i])), high = uniform(unsigned(words[i] >> 32));
    R &first = numbers[2 * i], &second = numbers[2 * i + 1];
    first = R(low), second = R(high);
    if (normal) {  // Box-Muller
      const R radius = sqrt(R(-2 * log(low)));
      turn(R(2 * high), &second, &first);
      first *= radius;
      second *= radius;
    }
  }

  out += row * width + start;
  if (start + 8 > width || Word(out) % alignof(Pack<R>)) {
#pragma unroll
    for (int i = 0; i < 8; i++) {
      if (start + i < width) out[i] = numbers[i];
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; i += Pack<R>::size) {
    Pack<R> pack;
#pragma unroll
    for (int k = 0; k < pack.size; k++) pack.numbers[k] = numbers[i + k];
    *reinterpret_cast<Pack<R>*>(out + i) = pack;
  }
}
