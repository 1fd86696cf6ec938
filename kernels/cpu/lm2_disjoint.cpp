// Whether the two checks of each pair have no variable in common.

#include "lm2.cuh"

__cpu__ void lm2_disjoint(Worker& worker, const int* check_starts, const int* variable, const int* first,
                          const int* second, bool* disjoint, long long count) {
  constexpr int PREFETCH_DISTANCE = 16;
  worker.share(count, 1024, [&](long long i) {
    if (const long long near = i + PREFETCH_DISTANCE, far = near + PREFETCH_DISTANCE; far < count) {
      __builtin_prefetch(check_starts + first[far]), __builtin_prefetch(check_starts + second[far]);
      __builtin_prefetch(variable + check_starts[first[near]]);
      __builtin_prefetch(variable + check_starts[second[near]]);
    }
    disjoint[i] = !share_variable(check_starts, variable, first[i], second[i], [](int, int) { return true; });
  });
}
