// The teams of a CPU, for code that is written against those of kernels/team.cuh. Both are one thread whose
// numbers are packs. They differ in what the lanes hold.

#include "cpu/pack.h"

// Each lane is another signal, so loops run over every entry and there is nothing to reduce.
struct Across {
  static constexpr int rank = 0, size = 1;

  void sync() const {}
  template <class R> R sum(R value) const { return value; }
  template <class R> R largest(R value) const { return value; }
  int extent(int length) const { return length; }
  template <class R> R counted(int, R value) const { return value; }

  template <class Visit>
  void for_triangle(int first, int side, Visit visit) const {
    for (int i = first; i < side; i++) {
      for (int l = 0; l <= i; l++) visit(i, l);
    }
  }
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
    if (signals[lane] >= 0) FloatMode::exactly([&] { enter(lane, signals[lane]); }), busy++;
  };
  for (int lane = 0; lane < LANES<R>; lane++) refill(lane);
  for (int finished = 0; busy && worker.going();) {
    const Pack<R> status = advance();
    for (int lane = 0; lane < LANES<R>; lane++) {
      if (signals[lane] < 0 || lane_of(status, lane) == RUNNING) continue;
      FloatMode::exactly([&] { leave(lane, signals[lane], Status(int(lane_of(status, lane)))); });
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

  int extent(int) const { return steps; }

  // `value`, with 0 for the padding.
  Pack<R> counted(int step, Pack<R> value) const { return step < full_steps ? value : select(in_last_group, value, 0); }

  // A signal's entries where they lie, as a vector of packs.
  template <class T>
  struct View {
    const Along& team;
    T* entries;
    using Value = Wide<decltype(conjugate(*entries))>;

    struct Place {
      const Along& team;
      T* entries;
      int step;

      __device__ operator Value() const {
        if (__builtin_expect(step < team.side_by_side(), true)) return load_lanes(entries + step * LANES<R>);
        return team.gather(entries, step);
      }
      __device__ void operator=(Value value) const {
        if (__builtin_expect(step < team.side_by_side(), true)) store_lanes(entries + step * LANES<R>, value);
        else team.scatter(value, entries, step);
      }
    };

    Place operator[](int step) const { return {team, entries, step}; }
    View operator+(long long offset) const { return {team, entries + offset}; }
    explicit operator bool() const { return entries; }
  };

  template <class T>
  View<T> view(T* entries) const { return {*this, entries}; }

  template <class T>
  __attribute__((noinline)) void read(const T* entries, Wide<T>* packs) const {
    for (int step = 0; step < steps; step++) packs[step] = view(entries)[step];
  }

  template <class T>
  __attribute__((noinline)) void write(const Wide<T>* packs, T* entries) const {
    for (int step = 0; step < steps; step++) view(entries)[step] = packs[step];
  }

 private:
  // The lanes that hold an entry at this step, and the entry of the first. The others' follow a group apart.
  int lanes_at(int step) const { return min(LANES<R>, length / group - step / group * LANES<R>); }
  int first_at(int step) const { return step / group * group * LANES<R> + step % group; }

  template <class T>
  __attribute__((noinline)) Wide<T> gather(const T* entries, int step) const {
    Wide<T> pack{};
    entries += first_at(step);
    for (int lane = 0, lanes = lanes_at(step); lane < lanes; lane++) set_lane(pack, lane, entries[lane * group]);
    return pack;
  }

  template <class T>
  __attribute__((noinline)) void scatter(Wide<T> pack, T* entries, int step) const {
    entries += first_at(step);
    for (int lane = 0, lanes = lanes_at(step); lane < lanes; lane++) entries[lane * group] = lane_of(pack, lane);
  }

  int side_by_side() const { return group == 1 ? full_steps : 0; }
};
