// The threads of one launch.
//
// Threads last for one launch, so a process that forks leaves none behind. The caller's thread is worker 0.
// It lets go of the interpreter's lock, and takes it back twenty times a second to call `tick(finished)`.
// If that raises, as it does on Ctrl-C, all workers stop and the exception reaches the caller.

#include <time.h>

#include "cpu/system.h"

extern "C" {
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
void* PyObject_CallFunction(void*, const char*, ...);
void* PyErr_NoMemory();
void Py_DecRef(void*);
}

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
