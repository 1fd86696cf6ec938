// What a launch needs of the processor and of the operating system.

#include <pthread.h>
#include <sched.h>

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
