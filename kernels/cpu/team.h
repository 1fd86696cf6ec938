// The teams of a CPU, for code that is written against those of kernels/team.cuh. Both are one thread whose
// numbers are packs. They differ in what the lanes hold.

#include "cpu/pack.h"

// Each lane is another signal, so loops run over every entry and there is nothing to reduce.
struct Across {
  static constexpr int rank = 0, size = 1;

  void sync() const {}
  template <class R> R sum(R value) const { return value; }
  template <class R> R largest(R value) const { return value; }
  template <class R> R counted(int, R value) const { return value; }
};

// Takes `count` signals through the lanes. A lane whose signal stops takes the next from the queue.
//
//   enter(lane, signal)            puts a signal's first state into a lane
//   advance()                      iterates on all lanes, and returns a pack of their `Status`
//   leave(lane, signal, status)    stores the result
template <class R, class Enter, class Advance, class Leave>
void through_lanes(Worker& worker, long long count, Enter enter, Advance advance, Leave leave) {
  constexpr int RUN = LANES<R>;  // neighbours go to one worker, or two would write the same cache lines
  long long signals[LANES<R>], next = 0, end = 0;
  int busy = 0;
  auto refill = [&](int lane) {
    if (next == end) next = worker.take(RUN), end = next + RUN;
    signals[lane] = next < count ? next++ : -1;
    if (signals[lane] >= 0) enter(lane, signals[lane]), busy++;
  };
  for (int lane = 0; lane < LANES<R>; lane++) refill(lane);
  for (int finished = 0; busy && worker.going();) {
    const Pack<R> status = advance();
    for (int lane = 0; lane < LANES<R>; lane++) {
      if (signals[lane] < 0 || lane_of(status, lane) == RUNNING) continue;
      leave(lane, signals[lane], Status(int(lane_of(status, lane))));
      busy--;
      if (++finished == RUN || next >= count) worker.finish(finished), finished = 0;
      refill(lane);
    }
    if (!busy) worker.finish(finished);
  }
}

// The lanes share one signal of `length` entries, and each takes whole groups of adjacent ones. To a loop it
// is a signal of `steps` entries, the last group of which is padded with zeros.
template <class R>
struct Along {
  static constexpr int rank = 0, size = 1;
  const int length, group, full_steps, steps;
  const Mask<R> in_last_group;

  explicit Along(int length, int group = 1)
      : length(length),
        group(group),
        full_steps(length / group / LANES<R> * group),
        steps((length / group + LANES<R> - 1) / LANES<R> * group),
        in_last_group(Pack<R>::count() < length / group % LANES<R>) {}

  void sync() const {}
  Pack<R> sum(Pack<R> value) const { return sum_of_lanes(value); }
  Pack<R> largest(Pack<R> value) const { return largest_of_lanes(value); }

  // `value`, with 0 for the padding.
  Pack<R> counted(int step, Pack<R> value) const { return step < full_steps ? value : select(in_last_group, value, 0); }

  template <class T>
  __attribute__((noinline)) void read(const T* entries, Wide<T>* packs) const {
    for (int step = 0; step < side_by_side(); step++) packs[step] = load_lanes(entries + step * LANES<R>);
    for (int step = side_by_side(); step < steps; step++) packs[step] = {};
    for_the_rest([&](int step, int lane, int entry) { set_lane(packs[step], lane, entries[entry]); });
  }

  template <class T>
  __attribute__((noinline)) void write(const Wide<T>* packs, T* entries) const {
    for (int step = 0; step < side_by_side(); step++) store_lanes(entries + step * LANES<R>, packs[step]);
    for_the_rest([&](int step, int lane, int entry) { entries[entry] = lane_of(packs[step], lane); });
  }

 private:
  int side_by_side() const { return group == 1 ? full_steps : 0; }

  template <class Visit>
  void for_the_rest(Visit visit) const {
    for (int index = side_by_side() * LANES<R>; index < length / group; index++) {
      for (int k = 0; k < group; k++) visit(index / LANES<R> * group + k, index % LANES<R>, index * group + k);
    }
  }
};
