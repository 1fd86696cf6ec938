// Who last touched each piece of memory, and whether a new access is ordered after them.
//
// One clock ticks at every block start, barrier and __syncwarp. Two accesses race unless one thread made
// both or a synchronisation of the two threads lies between them, so a race is found whichever thread the
// scheduler happens to run first.
#pragma once

#include <cstdint>

#include "interface.h"

namespace simt {

using Time = unsigned;

enum class Use : unsigned char { READ, WRITE, ATOMIC };

struct Access {
  Time time;  // 0 if there was none
  unsigned short thread;
  Use use;
};

// The point of view of the running thread.
struct Present {
  Time time, block_start, last_barrier;
  int thread;
  const Time* lane_syncs;  // when it last met each lane of its warp

  bool follows(Access earlier, bool shared) const {
    // Blocks are never ordered among themselves, but each has shared memory of its own.
    if (earlier.time < block_start) return shared || earlier.time == 0;
    if (earlier.time < last_barrier || earlier.thread == thread) return true;
    return earlier.thread / 32 == thread / 32 && earlier.time < lane_syncs[earlier.thread % 32];
  }
};

struct History {
  Access write;
  // Reads, or atomics, do not race with their like, so many may be outstanding. Two from different
  // threads are kept, since a later writer can have made only one of them itself.
  Access visits[2];

  // Returns what is wrong with the access, or null.
  [[gnu::always_inline]] const char* record(const Present& now, Use use, bool shared) {
    if (shared && use != Use::WRITE && write.time < now.block_start) {
      return "read of uninitialised shared memory";
    }
    if (!now.follows(write, shared)) return "race with another thread's write";
    for (const Access& visit : visits) {
      if (visit.use == use || now.follows(visit, shared)) continue;
      return visit.use == Use::READ ? "race with another thread's read" : "race with another thread's atomic";
    }
    const Access access{now.time, static_cast<unsigned short>(now.thread), use};
    (use == Use::WRITE ? write : visits[!now.follows(visits[0], shared)]) = access;
    return nullptr;
  }
};

// Memory is followed a word at a time, which is four times cheaper, until part of a word is used alone.
constexpr int WORD = 4;

struct WordHistory {
  History whole;
  unsigned first_byte;  // once it is split, where its bytes' histories lie; else 0
};

// An array that a kernel may use. kernel.py mirrors this layout.
struct Region {
  enum Kind : Size { READ_ONLY, GLOBAL, SHARED };
  std::uintptr_t start;
  Size bytes;
  Kind kind;

  bool holds(std::uintptr_t address, Size count) const {
    return address - start < bytes && address - start + count <= bytes;
  }
};

}  // namespace simt
