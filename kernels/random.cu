// `rows` rows of `width` uniform or normal numbers. A thread serves one counter value.

#include "random.cuh"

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
  const long long thread = global_thread(), counters = counters_per_row(width);
  const long long row = thread / counters, start = thread % counters * 8;
  if (row >= rows) return;
  Word words[4];
  philox(Word(first_counter + thread), key0, key1, words);
  R numbers[8];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const double low = uniform(unsigned(words[i])), high = uniform(unsigned(words[i] >> 32));
    R &first = numbers[2 * i], &second = numbers[2 * i + 1];
    first = R(low), second = R(high);
    if (normal) box_muller(low, high, first, second);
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
