// What a kernel sees of its launch. A kernel is a `__cpu__` function that each thread runs with its own `Worker`.

#include "cpu/launch.h"
#include "cpu/scalar.h"

#define __cpu__ __attribute__((flatten))

class Worker {
 public:
  const int rank, size;

  Worker(Launch& launch, int rank) : rank(rank), size(launch.size), launch(launch) {}
  Worker(const Worker&) = delete;

  ~Worker() {
    while (void* block = blocks) blocks = *static_cast<void**>(block), __builtin_free(block);
  }

  // False once the launch is interrupted. It takes some 30 ns, and a kernel must ask ten times a second.
  bool going() {
    if (rank == 0) launch.tick_if_due();
    return !__atomic_load_n(&launch.stopped, __ATOMIC_RELAXED);
  }

  // The first of the next `count` numbers of the launch's queue, which counts up from 0.
  long long take(int count = 1) { return __atomic_fetch_add(&launch.queue, count, __ATOMIC_RELAXED); }

  // Calls task(i) for this worker's part of 0 ≤ i < count. Workers take `batch` at a time from the queue,
  // so a kernel does this once.
  template <class Task>
  void share(long long count, int batch, Task task) {
    for (long long first; (first = take(batch)) < count && going();) {
      for (long long i = first; i < min(first + batch, count); i++) task(i);
    }
  }

  // Counts signals for the caller's `progress`.
  void finish(int signals = 1) { __atomic_fetch_add(&launch.finished, signals, __ATOMIC_RELAXED); }

  // Waits for all workers. If it returns false they may not have arrived, and the kernel must return.
  bool sync() {
    __atomic_fetch_add(&launch.arrivals, 1, __ATOMIC_ACQ_REL);
    return await(launch.arrivals, expected += size);
  }

  // Calls task(i) for 0 ≤ i < count ≤ MOST_TASKS, and waits for all those calls. It returns as `sync` does.
  //
  // A worker begins with its own range of i, whose data its cache holds, and then takes what others have not
  // begun. So one that lost its core holds up nobody, and skips ahead later. All must ask for the same counts,
  // and outside a task they may read only what no task writes.
  template <class Task>
  bool together(int count, bool backwards, Task task) {
    tasks += count;
    const int first = (count * rank + size - 1) / size, end = (count * (rank + 1) + size - 1) / size;
    for (int k = 0; k < count; k++) {
      const int i = (backwards ? end - 1 - k + count : first + k) % count;
      long long& turn = launch.turns[i].latest;
      long long seen = __atomic_load_n(&turn, __ATOMIC_RELAXED);
      if (seen >= tasks) continue;
      if (!__atomic_compare_exchange_n(&turn, &seen, tasks, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) continue;
      task(i);
      __atomic_fetch_add(&launch.completed, 1, __ATOMIC_RELEASE);
      if (!going()) return false;
    }
    return await(launch.completed, tasks);
  }

  // Zeros that last until the kernel returns. Without the memory for them, it ends with a MemoryError.
  template <class T>
  __attribute__((noinline)) T* scratch(long long count) {
    constexpr size_t ALIGNMENT = 128;
    void* block = __builtin_calloc(count * sizeof(T) + 2 * ALIGNMENT, 1);
    if (!block) throw OutOfMemory{};
    *static_cast<void**>(block) = blocks, blocks = block;
    return reinterpret_cast<T*>((size_t(block) + sizeof blocks + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
  }

  struct OutOfMemory {};

 private:
  Launch& launch;
  void* blocks = nullptr;  // each begins with the address of the one before
  long long expected = 0, tasks = 0;

  // A long wait sleeps. Yielding would lose a whole time slice to any other busy process.
  bool await(const long long& counter, long long goal) {
    const timespec nap{0, 20'000};
    for (const long long patience = Launch::now() + 100'000; going();) {
      if (__atomic_load_n(&counter, __ATOMIC_ACQUIRE) >= goal) return true;
      if (Launch::now() > patience) nanosleep(&nap, nullptr);
    }
    return false;
  }
};

inline void Launch::work(int rank) {
  FloatMode::set(callers_mode | FloatMode::FLUSH);
  try {
    Worker worker(*this, rank);
    body(worker, arguments);
  } catch (Worker::OutOfMemory) {
    stop();
  }
  FloatMode::set(callers_mode);
}
