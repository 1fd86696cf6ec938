// The product of a small dense matrix with a signal in every lane.
//
// Outputs are taken a tile at a time and stay in registers, so each multiply-add costs one load of a matrix
// entry. The entries are copied into the order in which that reads them. A complex product is Gauss's three
// real ones: with p = ar xr, q = ai xi and r = (ar + ai)(xr + xi), it is (p - q) + (r - p - q) i.

#include "cpu/pack.h"

template <class T>
class Product {
  using R = Real<T>;
  static constexpr int PLANES = Scalar<T>::parts == 2 ? 3 : 1;
  static constexpr int LARGEST_TILE = REGISTERS * 3 / 4 / PLANES;
  static constexpr int AHEAD = 4096 / sizeof(R);  // a large matrix streams from memory

 public:
  // By a matrix of `rows` x `columns`, or by its adjoint. `entries` has one plane of that size, or three.
  Product(R* entries, int rows, int columns, bool adjoint)
      : outputs(adjoint ? columns : rows),
        inputs(adjoint ? rows : columns),
        tiles((outputs + LARGEST_TILE - 1) / LARGEST_TILE),
        entries(entries) {}

  // With a copy of its own, for one launch.
  Product(Worker& worker, const T* matrix, int rows, int columns, bool adjoint)
      : Product(worker.scratch<R>((long long)PLANES * rows * columns), rows, columns, adjoint) {
    lay_out(matrix, columns, adjoint);
  }

  // Fills `entries` from the row-major matrix.
  __attribute__((noinline)) void lay_out(const T* matrix, int columns, bool adjoint) const {
    R* to = entries;
    for (int tile = 0; tile < tiles; tile++) {
      const int first = start(tile), end = start(tile + 1);
      for (int i = 0; i < inputs; i++) {
        for (int o = first; o < end; o++, to += PLANES) {
          split(adjoint ? conjugate(matrix[i * columns + o]) : matrix[o * columns + i], to);
        }
      }
    }
  }

  // `out` must not overlap `in`.
  __attribute__((noinline)) void operator()(const Wide<T>* in, Wide<T>* out) const {
    for (int tile = 0, first = 0; tile < tiles; tile++) {
      const int end = start(tile + 1);
      multiply<LARGEST_TILE>(end - first, entries + first * inputs * PLANES, in, out + first);
      first = end;
    }
  }

 private:
  const int outputs, inputs, tiles;
  R* const entries;

  // Tiles are even, since a small one could not hide the latency of its sums.
  int start(int tile) const { return (long long)outputs * tile / tiles; }

  template <class Number>
  static void split(Number a, Number* planes) { planes[0] = a; }

  template <class Number>
  static void split(Complex<Number> a, Number* planes) { planes[0] = a.re, planes[1] = a.im, planes[2] = a.re + a.im; }

  template <int TILE>
  __device__ void multiply(int size, const R* entry, const Wide<T>* in, Wide<T>* out) const {
    if constexpr (TILE > 1) {
      if (size < TILE) return multiply<TILE - 1>(size, entry, in, out);
    }
    Pack<R> sum[TILE * PLANES];
#pragma GCC unroll 32
    for (int k = 0; k < TILE * PLANES; k++) sum[k] = 0;
    for (int i = 0; i < inputs; i++, entry += TILE * PLANES) {
      Pack<R> value[PLANES];
      split(in[i], value);
#pragma unroll
      for (int line = 0; line < TILE * PLANES; line += 64 / sizeof(R)) __builtin_prefetch(entry + line + AHEAD);
#pragma GCC unroll 32
      for (int k = 0; k < TILE * PLANES; k++) sum[k] += entry[k] * value[k % PLANES];
    }
#pragma GCC unroll 32
    for (int k = 0; k < TILE; k++) {
      if constexpr (PLANES == 1) out[k] = sum[k];
      else out[k] = {sum[3 * k] - sum[3 * k + 1], sum[3 * k + 2] - sum[3 * k] - sum[3 * k + 1]};
    }
  }
};
