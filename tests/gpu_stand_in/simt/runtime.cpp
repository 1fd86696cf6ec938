// Runs a kernel on the CPU: one block at a time, each of its threads a fiber.
//
// Kernels are compiled with -fsanitize=thread and linked against the hooks in this file instead of
// libtsan. That is how every load and store of unchanged CUDA source reaches the checks.

#include <setjmp.h>
#include <ucontext.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include "history.h"

alignas(16) unsigned char simt_dynamic_shared[256 << 10];

namespace simt {

// kernel.py mirrors this layout.
struct Launch {
  void (*entry)(const char*);
  const char* arguments;
  const Region* regions;
  Size region_count;
  dim3 grid, block;
  bool reverse;
  const void* failed_at;
  char failure[200];
};

namespace {

constexpr int MOST_THREADS = 1024;
// Not a power of two, or the tops of all stacks would compete for the same cache lines.
constexpr Size STACK_BYTES = (256 << 10) + 576;

enum class State { READY, AT_BARRIER, AT_COLLECTIVE, DONE };

struct Thread {
  State state;
  Collective kind;
  unsigned mask;
  int source, line;
  Bits given, received;
  const void* waits_at;
  dim3 index;
  Time lane_syncs[32];
  bool started;
  jmp_buf paused, beginning;
};

Launch* launch;  // null between launches
Thread threads[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
int thread_count, fiber_count;
dim3 block;
Present now;
jmp_buf scheduler, abandon;
std::vector<std::vector<WordHistory>> word_histories;  // per region
std::vector<History> byte_histories;

[[noreturn]] void fail(const char* problem, const void* where) {
  std::snprintf(launch->failure, sizeof launch->failure, "%s in block (%u, %u, %u), thread %d", problem,
                block.x, block.y, block.z, now.thread);
  launch->failed_at = where;
  _longjmp(abandon, 1);
}

[[noreturn]] void fail_waiting(const char* problem, const Thread& thread) {
  now.thread = &thread - threads;
  fail(problem, thread.waits_at);
}

// Memory

const char* record_bytes(WordHistory& word, int first, int last, Use use, bool shared) {
  if (!word.first_byte) {
    word.first_byte = byte_histories.size();
    byte_histories.insert(byte_histories.end(), WORD, word.whole);
  }
  for (int byte = first; byte < last; byte++) {
    if (const char* problem = byte_histories[word.first_byte + byte].record(now, use, shared)) return problem;
  }
  return nullptr;
}

[[gnu::always_inline]] inline void check_access(const void* pointer, Size bytes, Use use, const void* where) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (!launch || address - reinterpret_cast<std::uintptr_t>(stacks[now.thread]) < STACK_BYTES) return;
  const Region *region = launch->regions, *last = region + launch->region_count;
  while (region < last && !region->holds(address, bytes)) region++;
  if (region == last) fail("out-of-bounds access", where);
  if (region->kind == Region::READ_ONLY) {
    if (use != Use::READ) fail("write to constant memory", where);
    return;
  }
  const bool shared = region->kind == Region::SHARED;
  WordHistory* words = word_histories[region - launch->regions].data();
  for (Size offset = address - region->start, end = offset + bytes; offset < end;) {
    WordHistory& word = words[offset / WORD];
    const Size first = offset % WORD, count = std::min(WORD - first, end - offset);
    const char* problem = count == WORD && !word.first_byte
                              ? word.whole.record(now, use, shared)
                              : record_bytes(word, first, first + count, use, shared);
    if (problem) fail(problem, where);
    offset += count;
  }
}

void forget_accesses() {
  word_histories.clear();
  for (Size i = 0; i < launch->region_count; i++) {
    const Region& region = launch->regions[i];
    word_histories.emplace_back(region.kind == Region::READ_ONLY ? 0 : region.bytes / WORD + 1);
  }
  byte_histories.resize(1);  // position 0 stands for a word that is not split
  for (int t = 0; t < thread_count; t++) std::fill_n(threads[t].lane_syncs, 32, 0);
  now = {};
}

// Fibers. They switch by _longjmp, because swapcontext makes a system call each time.

void fiber() {
  if (_setjmp(threads[now.thread].beginning)) {
    launch->entry(launch->arguments);
    threads[now.thread].state = State::DONE;
  }
  _longjmp(scheduler, 1);
}

void create_fiber(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = STACK_BYTES;
  context.uc_link = nullptr;
  makecontext(&context, fiber, 0);
  now.thread = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(Thread& thread) {
  now.thread = &thread - threads;
  now.lane_syncs = thread.lane_syncs;
  jmp_buf& target = thread.started ? thread.paused : thread.beginning;
  thread.started = true;
  if (!_setjmp(scheduler)) _longjmp(target, 1);
}

Bits wait(State state, Bits given, const void* where) {
  Thread& thread = threads[now.thread];
  thread.state = state;
  thread.given = given;
  thread.waits_at = where;
  if (!_setjmp(thread.paused)) _longjmp(scheduler, 1);
  return threads[now.thread].received;
}

// Scheduling

template <class Visit>
void for_each_lane(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

// Each lane of the team learns all that any of them was ordered after.
void order_lanes(Thread* warp, unsigned team) {
  Time merged[32] = {};
  for_each_lane(team, [&](int lane) {
    const Time* known = warp[lane].lane_syncs;
    for (int other = 0; other < 32; other++) merged[other] = std::max(merged[other], known[other]);
  });
  now.time++;
  for_each_lane(team, [&](int lane) { merged[lane] = now.time; });
  for_each_lane(team, [&](int lane) { std::copy_n(merged, 32, warp[lane].lane_syncs); });
}

// Completes the collective that `first` waits at, if all of `team` waits at the same.
bool release_team(Thread* warp, const Thread& first, unsigned team) {
  bool arrived = true;
  unsigned votes = 0;
  for_each_lane(team, [&](int lane) {
    const Thread& thread = warp[lane];
    arrived &= thread.state == State::AT_COLLECTIVE && thread.mask == first.mask && thread.kind == first.kind;
    votes |= unsigned(thread.given & 1) << lane;
  });
  if (!arrived) return false;
  // Votes and shuffles promise nothing about memory.
  if (first.kind == Collective::SYNC) order_lanes(warp, team);
  for_each_lane(team, [&](int lane) {
    Thread& thread = warp[lane];
    const bool shuffles = thread.kind == Collective::SHUFFLE;
    if (shuffles && !(team >> thread.source & 1)) fail_waiting("shuffle from an inactive lane", thread);
    thread.received = shuffles ? warp[thread.source].given : votes;
    thread.state = State::READY;
  });
  return true;
}

// Runs until every lane has ended or waits for the block.
void run_warp(Thread* warp, int lanes) {
  for (;;) {
    unsigned alive = 0, waiting = 0;
    for (int i = 0; i < lanes; i++) {
      const int lane = launch->reverse ? lanes - 1 - i : i;
      if (warp[lane].state == State::READY) resume(warp[lane]);
      alive |= unsigned(warp[lane].state != State::DONE) << lane;
      waiting |= unsigned(warp[lane].state == State::AT_COLLECTIVE) << lane;
    }
    if (!waiting) return;
    bool released = false;
    for_each_lane(waiting, [&](int lane) {
      const Thread& thread = warp[lane];
      if (thread.state == State::AT_COLLECTIVE) released |= release_team(warp, thread, thread.mask & alive);
    });
    if (!released) fail_waiting("deadlock: a lane in the mask never arrives", warp[__builtin_ctz(waiting)]);
  }
}

// Returns false if the block has ended.
bool release_barrier() {
  Thread* end = threads + thread_count;
  const Thread* first = std::find_if(threads, end, [](Thread& t) { return t.state == State::AT_BARRIER; });
  if (first == end) return false;
  Bits count = 0;
  for (Thread* thread = threads; thread < end; thread++) {
    if (thread->state == State::DONE) fail_waiting("barrier not reached by every thread", *first);
    if (thread->line != first->line) fail_waiting("threads wait at different barriers", *thread);
    count += thread->given;
  }
  for (Thread* thread = threads; thread < end; thread++) {
    thread->received = count;
    thread->state = State::READY;
  }
  now.last_barrier = ++now.time;
  return true;
}

dim3 unravel(Size index, dim3 shape) {
  const Size row = index / shape.x;
  return {unsigned(index % shape.x), unsigned(row % shape.y), unsigned(row / shape.y)};
}

void run_block() {
  now.block_start = now.last_barrier = ++now.time;
  for (int t = 0; t < thread_count; t++) {
    threads[t].state = State::READY;
    threads[t].started = false;
  }
  const int warps = (thread_count + 31) / 32;
  do {
    for (int i = 0; i < warps; i++) {
      const int first = 32 * (launch->reverse ? warps - 1 - i : i);
      run_warp(threads + first, std::min(32, thread_count - first));
    }
  } while (release_barrier());
}

void run_grid() {
  const Size blocks = Size(launch->grid.x) * launch->grid.y * launch->grid.z;
  for (int t = 0; t < thread_count; t++) threads[t].index = unravel(t, launch->block);
  for (Size i = 0; i < blocks; i++) {
    block = unravel(launch->reverse ? blocks - 1 - i : i, launch->grid);
    run_block();
  }
}

// CuPy compiles with -ftz=true. The processor's switch flushes doubles too, which a GPU does not.
struct FlushDenormals {
#ifdef __x86_64__
  static constexpr unsigned INPUTS = 0x0040, RESULTS = 0x8000;
  const unsigned before = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(before | INPUTS | RESULTS); }
  ~FlushDenormals() { _mm_setcsr(before); }
#endif
};

}  // namespace

#define CALLER __builtin_return_address(0)

dim3 thread_index() { return threads[now.thread].index; }
dim3 block_index() { return block; }
dim3 block_shape() { return launch->block; }
dim3 grid_shape() { return launch->grid; }
int lane() { return now.thread % 32; }

int barrier(bool predicate, int line) {
  threads[now.thread].line = line;
  return wait(State::AT_BARRIER, predicate, CALLER);
}

Bits collective(Collective kind, unsigned mask, Bits value, int source) {
  if (!(mask >> now.thread % 32 & 1)) fail("the calling lane is not in the mask", CALLER);
  Thread& thread = threads[now.thread];
  thread.kind = kind;
  thread.mask = mask;
  thread.source = source;
  return wait(State::AT_COLLECTIVE, value, CALLER);
}

void check_atomic(void* address, Size bytes) { check_access(address, bytes, Use::ATOMIC, CALLER); }

void check_launch_bounds(int most_threads, int, int) {
  if (thread_count > most_threads) fail("more threads than __launch_bounds__ allows", CALLER);
}

extern "C" {

void simt_run(Launch* requested) {
  launch = requested;
  thread_count = launch->block.x * launch->block.y * launch->block.z;
  while (fiber_count < thread_count) create_fiber(fiber_count++);
  forget_accesses();
  [[maybe_unused]] const FlushDenormals flushing;
  if (!_setjmp(abandon)) run_grid();
  launch = nullptr;
}

#define ACCESS_HOOKS(bytes)                                                                        \
  void __tsan_read##bytes(void* address) { check_access(address, bytes, Use::READ, CALLER); }      \
  void __tsan_write##bytes(void* address) { check_access(address, bytes, Use::WRITE, CALLER); }
ACCESS_HOOKS(1) ACCESS_HOOKS(2) ACCESS_HOOKS(4) ACCESS_HOOKS(8) ACCESS_HOOKS(16)
void __tsan_read_range(void* address, Size bytes) { check_access(address, bytes, Use::READ, CALLER); }
void __tsan_write_range(void* address, Size bytes) { check_access(address, bytes, Use::WRITE, CALLER); }
void __tsan_init() {}

#define UNDEFINED_HOOK(name, problem) \
  void __ubsan_handle_##name##_abort() { fail(problem, CALLER); }
UNDEFINED_HOOK(out_of_bounds, "index outside a fixed-size array")
UNDEFINED_HOOK(type_mismatch_v1, "misaligned access")
UNDEFINED_HOOK(add_overflow, "signed overflow")
UNDEFINED_HOOK(sub_overflow, "signed overflow")
UNDEFINED_HOOK(mul_overflow, "signed overflow")
UNDEFINED_HOOK(negate_overflow, "signed overflow")
UNDEFINED_HOOK(divrem_overflow, "integer division by zero or overflow")
UNDEFINED_HOOK(shift_out_of_bounds, "shift by more than the width")

}  // extern "C"

}  // namespace simt
