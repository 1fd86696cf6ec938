// A small matrix in double precision that keeps changing, with its rows across the lanes.
// It meets a few vectors at a time, so that an entry is loaded once for several multiply-adds.

#include "cpu/pack.h"

// Vectors are padded with zeros to a length that suits every register.
inline int padded(int length) { return (length + 7) / 8 * 8; }

// The real parts of a vector, and after them the imaginary ones, if it has any.
template <class T>
struct Planes {
  static constexpr bool COMPLEX = Scalar<T>::parts == 2;
  double* parts;
  int pitch;

  // Of vectors that lie end to end, the one that is `count` further on.
  Planes operator+(long long count) const { return {parts + count * pitch * Scalar<T>::parts, pitch}; }

  T operator[](int i) const {
    if constexpr (COMPLEX) return {parts[i], parts[pitch + i]};
    else return parts[i];
  }

  // The entries from `first` on.
  Wide<T> load(int first) const {
    if constexpr (COMPLEX) return {load_lanes(parts + first), load_lanes(parts + pitch + first)};
    else return load_lanes(parts + first);
  }

  void store(int first, Wide<T> entries) const {
    if constexpr (COMPLEX) entries.re.store(parts + first), entries.im.store(parts + pitch + first);
    else entries.store(parts + first);
  }
};

template <class T>
Planes<T> scratch_planes(Worker& worker, int count, int length) {
  return {worker.scratch<double>(count * padded(length) * Scalar<T>::parts), padded(length)};
}

// A panel is a register's worth of rows, stored column by column.
template <class T>
class Panels {
 public:
  static constexpr int WIDTH = LANES<double>;
  const int rows, columns;

  Panels(Worker& worker, int rows, int columns)
      : rows(rows), columns(columns), entries(worker.scratch<Wide<T>>(padded(rows) / WIDTH * columns)) {}

  T get(int i, int j) const { return lane_of(panel(i)[j], i % WIDTH); }
  void set(int i, int j, T value) const { set_lane(panel(i)[j], i % WIDTH, value); }

  void clear() const { __builtin_memset(entries, 0, sizeof *entries * (padded(rows) / WIDTH) * columns); }

  __attribute__((noinline)) void read(const T* row_major) const {
    clear();  // the padding may hold NaN from the last matrix
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < columns; j++) set(i, j, row_major[i * columns + j]);
    }
  }

  __attribute__((noinline)) void write(T* row_major) const {
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < columns; j++) row_major[i * columns + j] = get(i, j);
    }
  }

  // The panel that holds row i.
  Wide<T>* panel(unsigned i) const { return entries + i / WIDTH * columns; }

  // out[v] = M in[v]
  template <int COUNT>
  __attribute__((noinline, flatten)) void multiply(const Planes<T> (&in)[COUNT], const Planes<T> (&out)[COUNT]) const {
    for (int first = 0; first < rows; first += WIDTH) {
      const Wide<T>* column = panel(first);
      Wide<T> sums[COUNT];
#pragma GCC unroll 8
      for (int v = 0; v < COUNT; v++) sums[v] = {};
      for (int j = 0; j < columns; j++) {
#pragma GCC unroll 8
        for (int v = 0; v < COUNT; v++) sums[v] = multiply_add(column[j], in[v][j], sums[v]);
      }
#pragma GCC unroll 8
      for (int v = 0; v < COUNT; v++) out[v].store(first, sums[v]);
    }
  }

  // M += Σ weights[v] vectors[v] vectors[v]ᴴ
  template <int COUNT>
  __attribute__((noinline, flatten)) void add_outer(const double (&weights)[COUNT],
                                                    const Planes<T> (&given)[COUNT]) const {
    Planes<T> vectors[COUNT];  // which the stores cannot be taken to change
    __builtin_memcpy(vectors, given, sizeof vectors);
    for (int first = 0, end = columns; first < rows; first += WIDTH) {
      Wide<T>*column = panel(first), left[COUNT];
#pragma GCC unroll 8
      for (int v = 0; v < COUNT; v++) left[v] = Pack<double>(weights[v]) * vectors[v].load(first);
      for (int j = 0; j < end; j++) {
        Wide<T> sum = column[j];
#pragma GCC unroll 8
        for (int v = 0; v < COUNT; v++) sum = add_conjugate(left[v], vectors[v][j], sum);
        column[j] = sum;
      }
    }
  }

 private:
  Wide<T>* const entries;

  // sum + a conj(b), without a negation.
  static Wide<T> add_conjugate(Wide<T> a, T b, Wide<T> sum) {
    if constexpr (Planes<T>::COMPLEX) return {sum.re + a.re * b.re + a.im * b.im, sum.im + a.im * b.re - a.re * b.im};
    else return sum + a * b;
  }
};
