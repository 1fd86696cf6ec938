// The threads of one launch. A kernel is a `__cpu__` function that each of them runs with its own `Worker`.
//
// Threads last for one launch, so a process that forks leaves none behind. The caller's thread is worker 0.
// It lets go of the interpreter's lock, and takes it back twenty times a second to call `tick(finished)`.
// If that raises, as it does on Ctrl-C, all workers stop and the exception reaches the caller.

#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "cpu/scalar.h"

#define __cpu__ __attribute__((flatten))

extern "C" {
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
void* PyObject_CallFunction(void*, const char*, ...);
void* PyErr_NoMemory();
void Py_DecRef(void*);
}

// Whether denormal numbers count as zero. They do in a kernel, as on the GPU, since they slow a CPU a hundredfold.
struct FloatMode {
#if defined(__x86_64__)
  static constexpr unsigned long FLUSH = 0x8040;
  static unsigned long get() { return __builtin_ia32_stmxcsr(); }
  static void set(unsigned long mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  static constexpr unsigned long FLUSH = 1 << 24;
  static unsigned long get() {
    unsigned long mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(unsigned long mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr unsigned long FLUSH = 0;
  static unsigned long get() { return 0; }
  static void set(unsigned long) {}
#endif

  // Calls `task` with denormal numbers honoured, for values that are in the user's units.
  template <class Task>
  static void exactly(Task task) {
    const unsigned long mode = get();
    set(mode & ~FLUSH);
    asm volatile("" : : : "memory");
    task();
    asm volatile("" : : : "memory");
    set(mode);
  }
};

// Linux often queues a new thread behind its busy parent, for milliseconds. So a worker starts on another core,
// and is then free to move.
struct Placement {
#ifdef __GLIBC__
  cpu_set_t allowed;
  bool moved = false;

  void start_elsewhere(pthread_attr_t* attributes) {
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return;
    cpu_set_t others = allowed;
    CPU_CLR(sched_getcpu(), &others);
    moved = CPU_COUNT(&others) && !pthread_attr_setaffinity_np(attributes, sizeof others, &others);
  }
  void set_free() const {
    if (moved) sched_setaffinity(0, sizeof allowed, &allowed);
  }
#else
  void start_elsewhere(pthread_attr_t*) {}
  void set_free() const {}
#endif
};

class Worker;

class Launch {
 public:
  using Body = void (*)(Worker&, const void*);

  Launch(Body body, const void* arguments, void* tick) : body(body), arguments(arguments), tick(tick) {}

  // Called with the interpreter's lock. Returns how many finished signals `tick` has not been told of.
  long long run(int threads);

 private:
  friend class Worker;
  static constexpr long long TICK_NANOSECONDS = 50'000'000;
  static constexpr int MOST_TASKS = 32;
  static constexpr size_t STACK_BYTES = 8 << 20;

  const Body body;
  const void* const arguments;
  void* const tick;
  const unsigned long callers_mode = FloatMode::get();
  Placement placement;
  void* interpreter = nullptr;
  long long next_tick = now() + TICK_NANOSECONDS;
  bool raised = false;
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t one_left = PTHREAD_COND_INITIALIZER;
  int size = 1, ranks = 1, left = 0;  // under `lock`

  // Atomic. The counters have cache lines to themselves, since every worker reads `stopped` often.
  alignas(128) bool stopped = false;
  alignas(128) long long queue = 0, finished = 0;
  alignas(128) long long arrivals = 0, completed = 0;
  struct alignas(64) {
    long long latest = 0;
  } turns[MOST_TASKS];  // in which call of `together` each task was last taken

  static long long now(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1'000'000'000ll + time.tv_nsec;
  }

  void stop() { __atomic_store_n(&stopped, true, __ATOMIC_RELAXED); }
  void work(int rank);

  __attribute__((noinline)) void tick_if_due() {
    if (raised || now() < next_tick) return;
    const unsigned long mode = FloatMode::get();
    FloatMode::set(callers_mode);
    PyEval_RestoreThread(interpreter);
    void* answer = PyObject_CallFunction(tick, "L", __atomic_exchange_n(&finished, 0, __ATOMIC_RELAXED));
    Py_DecRef(answer);
    interpreter = PyEval_SaveThread();
    FloatMode::set(mode);
    if (!answer) raised = true, stop();
    next_tick = now() + TICK_NANOSECONDS;
  }

  static void* thread_main(void* self) {
    Launch& launch = *static_cast<Launch*>(self);
    launch.placement.set_free();
    pthread_mutex_lock(&launch.lock);  // which waits until `size` is known
    const int rank = launch.ranks++;
    pthread_mutex_unlock(&launch.lock);
    launch.work(rank);
    pthread_mutex_lock(&launch.lock);
    launch.left++;
    pthread_cond_signal(&launch.one_left);
    pthread_mutex_unlock(&launch.lock);
    return nullptr;
  }

  void await_the_others() {
    for (bool waiting = size > 1; waiting; tick_if_due()) {
      const long long until = now(CLOCK_REALTIME) + TICK_NANOSECONDS;
      const timespec deadline{time_t(until / 1'000'000'000), long(until % 1'000'000'000)};
      pthread_mutex_lock(&lock);
      if (left < size - 1) pthread_cond_timedwait(&one_left, &lock, &deadline);
      waiting = left < size - 1;
      pthread_mutex_unlock(&lock);
    }
  }
};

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
      if (seen >= tasks || !__atomic_compare_exchange_n(&turn, &seen, tasks, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) continue;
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

inline long long Launch::run(int threads) {
  interpreter = PyEval_SaveThread();
  pthread_t others[threads];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  if (threads > 1) placement.start_elsewhere(&attributes);
  pthread_mutex_lock(&lock);
  // If the system refuses a thread, those that it granted do the work.
  while (size < threads && pthread_create(others + size, &attributes, thread_main, this) == 0) size++;
  pthread_mutex_unlock(&lock);
  pthread_attr_destroy(&attributes);

  work(0);
  await_the_others();
  for (int rank = 1; rank < size; rank++) pthread_join(others[rank], nullptr);
  PyEval_RestoreThread(interpreter);
  if (stopped && !raised) PyErr_NoMemory();
  return finished;
}
