// Random rows, and sparse signals. A worker takes a tile of consecutive counter values, which may span rows.

#include "cpu/generator.h"

// Writes `scale` times uniform or normal numbers into `rows` rows of `width`, or adds them.
template <class R>
__cpu__ void random_rows(Worker& worker, R* out, long long rows, long long width, long long first_row,
                         const unsigned long long* key, bool normal, R scale, bool add) {
  typedef R Eight __attribute__((vector_size(8 * sizeof(R)), aligned(sizeof(R))));
  const Stream stream(key, first_row, width);
  alignas(64) Word words[4 * TILE];
  alignas(64) R numbers[8 * TILE];
  stream.share(worker, rows, TILE, 16, [&](long long counter, int count) {
    stream.draw_from(counter, count, words);
    convert(words, 4 * count, normal, numbers);
    long long column = counter % stream.counters * 8;
    R* to = out + counter / stream.counters * width + column;
    for (const R* from = numbers; count--; from += 8) {
      const int length = min(8ll, width - column);
      if (length == 8) *(Eight*)to = scale * *(const Eight*)from + (add ? *(Eight*)to : Eight{});
      else for (int i = 0; i < length; i++) to[i] = scale * from[i] + (add ? to[i] : 0);
      to += length, column = column + 8 < width ? column + 8 : 0;
    }
  });
}

// One value of a signal, which waits with others until they fill the lanes.
template <class T>
struct Order {
  Word position;  // of its first part in the stream: eight to a counter value
  T* place;
  Real<T> deviation;
};

// Up to TILE orders. Neighbours share a counter value, and real ones a word, which are then worked on once.
template <class T>
__attribute__((noinline)) void deliver(const Stream& values, const Order<T>* orders, int count) {
  alignas(64) Word counters[TILE] = {}, drawn[4 * TILE], words[TILE] = {};
  alignas(64) Real<T> numbers[2 * TILE];
  int sources[TILE], slots[TILE], last_counter = -1, last_word = -1;
  Word before = -1;
  for (int i = 0; i < count; i++) {
    const Word position = orders[i].position, changed = position ^ before;
    last_counter += changed >= 8, last_word += changed >= 2, before = position;
    counters[last_counter] = position / 8;
    sources[last_word] = 4 * last_counter + position / 2 % 4;
    slots[i] = 2 * last_word + position % 2;
  }
  values.draw(counters, last_counter + 1, drawn);
  for (int i = 0; i <= last_word; i++) words[i] = drawn[sources[i]];
  convert(words, last_word + 1, true, numbers);
  for (int i = 0; i < count; i++) *orders[i].place = orders[i].deviation * *reinterpret_cast<T*>(numbers + slots[i]);
}

// Which groups are active. It is asked in order, so it draws for a tile ahead.
class Groups {
 public:
  Groups(Stream stream, double probability) : stream(stream), probability(probability) {}

  bool active(long long row, long long group) {
    const long long position = row * stream.counters * 8 + group;
    if (position < start || position >= start + 8 * AHEAD) stream.draw_from((start = position / 8 * 8) / 8, AHEAD, words);
    return uniform(reinterpret_cast<unsigned*>(words)[position - start]) < probability;
  }

 private:
  static constexpr int AHEAD = 32;
  const Stream stream;
  const double probability;
  long long start = -8 * AHEAD;
  Word words[4 * AHEAD];
};

// Signals from a mixture whose component 0 is zero, as cuss/priors/sampling.py draws them. `x` and `active` come as
// zeros. An entry whose group is inactive, or whose bits are not below `bound`, is not looked at again.
//
// `tails` is (components - 1, laws), and `deviations`, of one real part, is (components, laws). `laws` is 1 or n.
template <class T>
__cpu__ void random_signals(Worker& worker, T* x, bool* active, long long rows, long long n, long long antennas,
                            long long first_row, const unsigned long long* entry_key,
                            const unsigned long long* group_key, const unsigned long long* value_key,
                            const double* tails, const Real<T>* deviations, int components, long long laws,
                            long long bound, long long group_size, double p_group) {
  constexpr int PARTS = Scalar<T>::parts;
  const Stream entries(entry_key, first_row, n), values(value_key, first_row, n * antennas * PARTS);
  Groups groups({group_key, first_row, n / group_size}, p_group);
  const long long pitch = 8 * entries.counters, value_pitch = 8 * values.counters;
  Order<T> orders[TILE];
  int waiting = 0;

  const long long tile = max(1ll, TILE / antennas);
  entries.share(worker, rows, tile, max(1ll, 16 * TILE / (tile * antennas)), [&](long long counter, int count) {
    alignas(64) Word words[4 * TILE];
    entries.draw_from(counter, count, words);
    const unsigned* bits = reinterpret_cast<unsigned*>(words);
    const long long top = counter / entries.counters, left = counter % entries.counters * 8;

    // A candidate is its place in `bits`, and in its upper half how many rows it lies below the top.
    int candidates[8 * TILE], found = 0;
    for (long long down = 0, origin = -left; origin < 8 * count; down++, origin += pitch) {
      const long long start = max(0ll, -origin), stop = min(n, 8 * count - origin);
      auto scan = [&](long long from, long long to) {
#pragma GCC unroll 4
        for (long long i = origin + from; i < origin + to; i++) {
          candidates[found] = i + (down << 16), found += bits[i] < bound;
        }
      };
      if (p_group == 1) {
        scan(start, stop);
        continue;
      }
      for (long long g = start / group_size; g * group_size < stop; g++) {
        if (groups.active(top + down, g)) scan(max(start, g * group_size), min(stop, (g + 1) * group_size));
      }
    }

    for (int c = 0; c < found; c++) {
      const long long i = candidates[c] & 0xffff, down = candidates[c] >> 16;
      const long long row = top + down, j = left + i - down * pitch, law = laws > 1 ? j : 0;
      int component = 0;
      for (int k = 0; k < components - 1; k++) component += uniform(bits[i]) < tails[k * laws + law];
      active[row * n + j] = component;
      const Real<T> deviation = deviations[component * laws + law];
      for (long long column = j * antennas; deviation != 0 && column < (j + 1) * antennas; column++) {
        orders[waiting++] = {Word(row * value_pitch + column * PARTS), x + row * n * antennas + column, deviation};
        if (waiting == TILE) deliver(values, orders, waiting), waiting = 0;
      }
    }
  });
  deliver(values, orders, waiting);
}
