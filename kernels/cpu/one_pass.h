// Bᴴ f(B x) in one reading of a large dense B, for a few signals, where f acts on each row alone.
//
// A block of rows is multiplied with x and, while it is still in the cache, by its own values of f. Lanes lie
// along the rows. A complex matrix is read as a real one of twice the width, and a signal as two real ones.
//
// The rows fall into shares, each with a sum of its own. Every sum has a fixed order, whatever the number of
// workers and of signals.

#include "cpu/pack.h"

template <class T>
class OnePass {
  using R = Real<T>;
  static constexpr int PARTS = Scalar<T>::parts, W = LANES<T>;
  static constexpr int SIDE = 4;  // of a tile: rows on the way forward, and packs of columns on the way back
  static constexpr int MOST_WIDTH = REGISTERS * 3 / 4 / SIDE / 2 * 2, MOST_BLOCK = 24;
  // A lone signal waits for memory, which serves more rows at once faster, unless fewer fit the first cache.
  static constexpr int LONE_BLOCK = 8, FIRST_CACHE_BYTES = 32 << 10;

 public:
  static constexpr int MOST_SIGNALS = 32, STRIDE = MOST_SIGNALS * PARTS;

  // `scratch` is common to the workers: (shares + 1) signals PARTS (PARTS columns + 64) + 64 numbers.
  OnePass(const T* matrix, int rows, int columns, int shares, int signals, R* scratch)
      : matrix(reinterpret_cast<const R*>(matrix)), rows(rows), length(PARTS * columns),
        packs((length + SIDE * W - 1) / (SIDE * W) * SIDE), shares(shares), slots(signals * PARTS),
        inputs(reinterpret_cast<Pack<R>*>((size_t(scratch) + 63) / 64 * 64)), sums(inputs + (long long)slots * packs) {}

  __attribute__((noinline)) void set_input(int signal, const T* x) const {
    R* first = reinterpret_cast<R*>(inputs + (long long)signal * PARTS * packs);
    for (int part = 0; part < PARTS; part++) {
      for (int pack = length / W; pack < packs; pack++) inputs[(long long)(signal * PARTS + part) * packs + pack] = 0;
    }
    for_each_column([&](int j, int at) {
      if constexpr (PARTS == 1) {
        first[at] = x[j];
      } else {
        R* second = first + packs * W;
        first[at] = x[j].re, first[at + 1] = -x[j].im, second[at] = x[j].im, second[at + 1] = x[j].re;
      }
    });
  }

  // One share of the rows, for the `count` signals in `live`. f(signal, row, its entry of B x) returns a T.
  template <class Function>
  void run(int share, const int* live, int count, Function f) const {
    const int width = count * PARTS;
    const int block = count > 1 ? MOST_BLOCK : SIDE * length * sizeof(R) > FIRST_CACHE_BYTES ? LONE_BLOCK : SIDE;
    const int begin = (long long)rows * share / shares, end = (long long)rows * (share + 1) / shares;
    Pack<R>*x[MOST_SIGNALS * PARTS], *sum[MOST_SIGNALS * PARTS];
    for (int k = 0; k < width; k++) {
      const long long slot = live[k / PARTS] * PARTS + k % PARTS;
      x[k] = inputs + slot * packs, sum[k] = sums + (slot * shares + share) * packs;
      __builtin_memset(sum[k], 0, packs * sizeof(Pack<R>));
    }
    alignas(T) R values[MOST_BLOCK][STRIDE];
    for (int first = begin; first < end; first += block) {
      const int height = min(block, end - first);
      const R* top = matrix + (long long)first * length;
      if (block == LONE_BLOCK) {
        forward<LONE_BLOCK, PARTS>(height, width, top, x, values[0]);
      } else {
        for (int k = 0; k < width; k += MOST_WIDTH) {
          for (int i = 0; i < height; i += SIDE) {
            forward<SIDE, MOST_WIDTH>(height - i, width - k, top + (long long)i * length, x + k, &values[i][k]);
          }
        }
      }
      for (int i = 0; i < height; i++) {
        T* row = reinterpret_cast<T*>(values[i]);
        for (int k = 0; k < count; k++) row[k] = f(live[k], first + i, row[k]);
      }
      backward(width, top, height, values[0], sum);
    }
  }

  // Bᴴ f, once all shares have run.
  __attribute__((noinline)) void get_output(int signal, T* out) const {
    Pack<R>* total = sums + (long long)signal * PARTS * shares * packs;
    for (int part = 0; part < PARTS; part++) {
      Pack<R>* own = total + (long long)part * shares * packs;
      for (int share = 1; share < shares; share++) {
        for (int pack = 0; pack < packs; pack++) own[pack] += own[(long long)share * packs + pack];
      }
    }
    const R* first = reinterpret_cast<R*>(total);
    for_each_column([&](int j, int at) {
      if constexpr (PARTS == 1) {
        out[j] = first[at];
      } else {
        const R* second = first + (long long)shares * packs * W;
        out[j] = {first[at] + second[at + 1], second[at] - first[at + 1]};
      }
    });
  }

 private:
  const R* const matrix;
  const int rows, length, packs, shares, slots;
  Pack<R>*const inputs, *const sums;

  // Where a pack begins in a row. The last ones are moved back to end with it, and x is 0 where they overlap.
  int offset(int pack) const { return min(pack * W, length - W); }

  // g++ would load the entries again for each of their uses.
  static Pack<R> load_once(const R* entries) {
    Pack<R> pack = Pack<R>::load(entries);
#ifdef __AVX2__
    asm("" : "+v"(pack.v));
#endif
    return pack;
  }

  // Calls visit(column, its place in a vector of packs).
  template <class Visit>
  void for_each_column(Visit visit) const {
    const int whole = length / W;
    for (int pack = 0; pack < whole; pack++) {
      for (int k = 0; k < W / PARTS; k++) visit(pack * (W / PARTS) + k, pack * W + k * PARTS);
    }
    for (int j = whole * W / PARTS; j < length / PARTS; j++) visit(j, j * PARTS + (whole + 1) * W - length);
  }

  template <int HEIGHT, int WIDTH>
  __attribute__((noinline)) void forward(int height, int width, const R* top, Pack<R>* const* x, R* values) const {
    if constexpr (WIDTH > PARTS) {
      if (width < WIDTH) return forward<HEIGHT, WIDTH - PARTS>(height, width, top, x, values);
    }
    Pack<R> sum[HEIGHT][WIDTH];
    const R* row[HEIGHT];
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) {
      row[i] = top + (long long)min(i, height - 1) * length;
#pragma unroll
      for (int k = 0; k < WIDTH; k++) sum[i][k] = 0;
    }
    for (int pack = 0; pack < packs; pack++) {
#pragma unroll
      for (int i = 0; i < HEIGHT; i++) {
        const Pack<R> entries = load_once(row[i] + offset(pack));
#pragma unroll
        for (int k = 0; k < WIDTH; k++) sum[i][k] += entries * x[k][pack];
      }
    }
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) {
#pragma unroll
      for (int k = 0; k < WIDTH; k++) values[i * STRIDE + k] = sum_of_lanes(sum[i][k]);
    }
  }

  __attribute__((noinline)) void backward(int width, const R* top, int height, const R* values, Pack<R>** sum) const {
    for (int pack = 0; pack < packs; pack += SIDE) {
      for (int k = 0; k < width; k += MOST_WIDTH) {
        backward_tile<MOST_WIDTH>(width - k, top, height, values + k, sum + k, pack);
      }
    }
  }

  template <int WIDTH>
  __device__ void backward_tile(int width, const R* row, int height, const R* values, Pack<R>** out, int pack) const {
    if constexpr (WIDTH > PARTS) {
      if (width < WIDTH) return backward_tile<WIDTH - PARTS>(width, row, height, values, out, pack);
    }
    Pack<R> sum[SIDE][WIDTH];
#pragma unroll
    for (int p = 0; p < SIDE; p++) {
#pragma unroll
      for (int k = 0; k < WIDTH; k++) sum[p][k] = out[k][pack + p];
    }
    for (int i = 0; i < height; i++, row += length, values += STRIDE) {
#pragma unroll
      for (int p = 0; p < SIDE; p++) {
        const Pack<R> entries = load_once(row + offset(pack + p));
#pragma unroll
        for (int k = 0; k < WIDTH; k++) sum[p][k] += entries * values[k];
      }
    }
#pragma unroll
    for (int p = 0; p < SIDE; p++) {
#pragma unroll
      for (int k = 0; k < WIDTH; k++) out[k][pack + p] = sum[p][k];
    }
  }
};
