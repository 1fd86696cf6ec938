// What a compiled kernel calls in the emulator's runtime.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

namespace simt {

using Bits = unsigned long long;
using Size = decltype(sizeof 0);

enum class Collective { SYNC, VOTE, SHUFFLE };

// Each argument of a kernel has a slot of this size in the launch's argument buffer.
constexpr int ARGUMENT_BYTES = 16;

// A thread never sees these change, so the compiler may keep them in registers.
[[gnu::const]] dim3 thread_index();
[[gnu::const]] dim3 block_index();
[[gnu::const]] dim3 block_shape();
[[gnu::const]] dim3 grid_shape();
[[gnu::const]] int lane();

// Waits for the whole block, and counts the threads whose predicate holds.
int barrier(bool predicate, int line);

// Waits for the lanes in `mask`. A vote gives one bit a lane, and a shuffle gives the value of `source`.
Bits collective(Collective kind, unsigned mask, Bits value, int source);

void check_atomic(void* address, Size bytes);
void check_launch_bounds(int most_threads, int = 0, int = 0);

}  // namespace simt

extern "C" unsigned char simt_dynamic_shared[];
