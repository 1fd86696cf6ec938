// One iteration of verification decoding. cuss/solvers/lm2/method.py has the rules.
//
//   lm2_checks     subtracts the released edges from y          a thread for each check of each signal
//   lm2_variables  takes a value and releases edges             a thread for each variable of each signal
//
// Arrays hold a row for each signal. A node works only in an iteration for which a neighbour has made it due.
// Variables write `released` and read `subtracted`, the checks' copy of it, so that none sees another's
// work of the same iteration.

#include "common.cuh"

enum Rules { MESSAGES = 0, PEEL = 1, PEEL_ON_MATCHES = 2 };

template <class T>
__device__ T product(T a, T b) { return multiply_add(a, b, T{}); }

__device__ inline double quotient(double a, double b) { return a / b; }

__device__ inline Complex<double> quotient(Complex<double> a, Complex<double> b) {
  return (1 / abs2(b)) * product(a, conjugate(b));
}

// instances: {double, Complex<double>}
template <class T>
__global__ void lm2_checks(const T* value, const int* variable, const int* check_starts, const T* y,
                           const double* y_variance, const T* x, const double* x_variance, T* residual,
                           double* variance, int* waiting, const bool* released, bool* subtracted,
                           const int* check_due, int* variable_due, int m, int n, long long count,
                           int iteration) {
  const long long node = global_thread();
  if (node >= count * m || check_due[node] != iteration) return;
  const long long signal = node / m, edges = signal * check_starts[m];
  const int row = int(node - signal * m);

  T left = y[node];
  double error = y_variance[node];
  int unreleased = 0;
  for (int edge = check_starts[row]; edge < check_starts[row + 1]; ++edge) {
    const long long neighbour = signal * n + variable[edge];
    if (released[edges + edge]) {
      subtracted[edges + edge] = true;
      left = left - product(value[edge], x[neighbour]);
      error += abs2(value[edge]) * x_variance[neighbour];
    } else {
      ++unreleased;
    }
    atomicExch(variable_due + neighbour, iteration);
  }
  residual[node] = left;
  variance[node] = error;
  waiting[node] = unreleased;
}

template <class T>
struct Message {
  T value;
  double variance;
};

// The checks of one signal, as its variables see them.
template <class T>
struct Checks {
  const T* value;
  const int *check, *variable, *starts;
  const T* residual;
  const double* variance;
  const int* waiting;
  const bool* subtracted;
  double sigmas, coarsest;

  __device__ bool vanishes(T a, double error) const { return abs2(a) <= sigmas * sigmas * error; }

  __device__ bool usable(Message<T> a) const {
    return a.variance < abs2(coarsest / sigmas) * max(abs2(a.value), 1.0);
  }

  // Along an edge that is not released.
  __device__ Message<T> message(int edge) const {
    return {quotient(residual[check[edge]], value[edge]), variance[check[edge]] / abs2(value[edge])};
  }

  // Whether the checks of two edges wait for another variable, whose value would make their messages equal.
  __device__ bool entangled(int first, int second) const {
    int a = starts[check[first]], b = starts[check[second]];
    const int a_end = starts[check[first] + 1], b_end = starts[check[second] + 1];
    while (a < a_end && b < b_end) {
      const int left = variable[a], right = variable[b];
      if (left == right && a != first && !(subtracted[a] && subtracted[b])) return true;
      a += left <= right;
      b += right <= left;
    }
    return false;
  }

  // Whether the message on edges[k] equals another within reach.
  __device__ bool matched(const int* edges, int degree, int k, int reach) const {
    const Message<T> own = message(edges[k]);
    for (int j = max(0, k - reach); j < min(degree, k + reach + 1); ++j) {
      const Message<T> other = message(edges[j]);
      if (j != k && usable(other) && vanishes(own.value - other.value, own.variance + other.variance) &&
          !entangled(edges[k], edges[j]))
        return true;
    }
    return false;
  }

  // The edge with the most precise message that proves a value, or -1.
  __device__ int proof(const int* edges, int degree, int rules, int reach) const {
    int best = -1;
    double least = 0;
    for (int k = 0; k < degree; ++k) {
      const Message<T> own = message(edges[k]);
      if (!usable(own) || (best >= 0 && own.variance >= least)) continue;
      const bool alone = vanishes(own.value, own.variance) || waiting[check[edges[k]]] == 1;
      if ((alone && rules != PEEL_ON_MATCHES) || matched(edges, degree, k, reach)) {
        best = edges[k];
        least = own.variance;
      }
    }
    return best;
  }

  // A proof of a known value takes two votes. A zero or a verified message has both.
  __device__ int votes(int edge, Message<T> known) const {
    const bool held = !subtracted[edge];
    const double power = abs2(value[edge]);
    const T miss = residual[check[edge]] - (held ? product(value[edge], known.value) : T{});
    const double error = variance[check[edge]] + (held ? power * known.variance : 0);
    if (!vanishes(miss, error) || !usable({known.value, error / power})) return 0;
    return abs2(known.value) == 0 || waiting[check[edge]] == int(held) ? 2 : 1;
  }
};

// instances: {double, Complex<double>}
template <class T>
__global__ void __launch_bounds__(128, 1)
    lm2_variables(const T* value, const int* check, const int* variable, const int* check_starts,
                  const int* by_variable, const int* variable_starts, const double* unit, T* x,
                  double* x_variance, bool* known, const T* residual, const double* variance,
                  const int* waiting, bool* released, const bool* subtracted, int* check_due,
                  const int* variable_due, int* iterations, int m, int n, long long count, int iteration,
                  int rules, double sigmas, double coarsest, int reach) {
  const long long node = global_thread();
  if (node >= count * n || variable_due[node] != iteration) return;
  const long long signal = node / n, first_check = signal * m, first_edge = signal * check_starts[m];
  const int column = int(node - signal * n), degree = variable_starts[column + 1] - variable_starts[column];
  const int* edges = by_variable + variable_starts[column];
  const Checks<T> checks{value, check, variable, check_starts, residual + first_check, variance + first_check,
                         waiting + first_check, subtracted + first_edge, sigmas, coarsest};

  bool moved = !known[node];
  if (moved) {
    const int edge = checks.proof(edges, degree, rules, reach);
    if (edge < 0) return;
    const Message<T> taken = checks.message(edge);
    if (!checks.vanishes(taken.value, taken.variance)) {
      x[node] = taken.value;
      x_variance[node] = taken.variance + abs2(unit[signal]) * abs2(taken.value);
    }
    known[node] = true;
  }

  const Message<T> own{x[node], x_variance[node]};
  int votes = 0;
  for (int k = 0; rules == MESSAGES && k < degree; ++k) votes += checks.votes(edges[k], own);
  for (int k = 0; k < degree; ++k) {
    const int edge = edges[k];
    if (checks.subtracted[edge] || (rules == MESSAGES && votes - checks.votes(edge, own) < 2)) continue;
    released[first_edge + edge] = moved = true;
    atomicExch(check_due + first_check + check[edge], iteration + 1);
  }
  if (moved) atomicMax(iterations + signal, iteration);
}
