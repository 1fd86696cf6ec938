// Belief propagation with densities, from the first message to the last.
// cuss/solvers/csbp/grid.py has the arrays.
//
// The lanes hold neighbouring points of one density, so a graph may have any degrees. A check takes its edges
// from the beliefs through both transforms to the damped messages while they are in the cache. An iteration
// therefore passes twice over the messages, once by checks and once by variables.

#include "cpu/csbp_loop.h"
#include "cpu/fft.h"
#include "cpu/csbp_rescale.h"
#include "csbp_density.cuh"

using F = Pack<float>;
using C = Complex<F>;

// Two packs as one number. In a chain of products, one is at work while the other waits for its last result.
struct Two {
  F a, b;

  Two(F a, F b) : a(a), b(b) {}
  Two(float both) : a(both), b(both) {}
  friend Two operator+(Two p, Two q) { return {p.a + q.a, p.b + q.b}; }
  friend Two operator-(Two p, Two q) { return {p.a - q.a, p.b - q.b}; }
  friend Two operator*(Two p, Two q) { return {p.a * q.a, p.b * q.b}; }
};

inline Complex<Two> two_from(const C* z) { return {{z[0].re, z[1].re}, {z[0].im, z[1].im}}; }

// The densities of the signal in hand, which all workers share.
struct Densities {
  int packs;
  F *beliefs, *likelihoods;

  F* belief(long long variable) const { return beliefs + variable * packs; }
  F* likelihood(long long edge) const { return likelihoods + edge * packs; }
};

class Checks {
 public:
  Checks(Worker& worker, const Fft& fft, Densities densities, const int* variable, int edges, int most_degree,
         float step)
      : densities(densities),
        variable(variable),
        edges(edges),
        packs(densities.packs),
        step(step),
        points(packs * F::lanes),
        length(fft.length),
        fft(fft),
        line(worker.scratch<float>(points + F::lanes) + points / 2),
        values(worker.scratch<F>(packs)),
        offset(worker.scratch<C>(length)),
        spectra(worker.scratch<C>((long long)most_degree * length)),
        before(aligned(worker.scratch<Complex<Two>>(most_degree + 1))),
        scales(worker.scratch<Complex<float>>(most_degree)),
        signs(worker.scratch<float>(most_degree)) {}

  // Of the check that has the edges from `first` on, whose `entries` these are.
  void update(int first, int degree, const float* entries, const float* noise_less_y) const {
    for (int i = 0; i < degree; i++) receive(first + i, entries[i], i);
    for (int j = 0; j < packs; j++) values[j] = F::load(noise_less_y + j * F::lanes) * (1.0f / points);
    fft.forward(values, offset);
    for (int j = 0; j < length; j += 2) {
      const auto factor = [&](int i) {
        const Complex<Two> z = two_from(spectrum(i) + j);
        return Complex<Two>{z.re * scales[i].re, z.im * scales[i].im};
      };
      const auto give = [&](int i, Complex<Two> others) {
        spectrum(i)[j] = {others.re.a, signs[i] * others.im.a};
        spectrum(i)[j + 1] = {others.re.b, signs[i] * others.im.b};
      };
      leave_one_out(degree, two_from(offset + j), factor, [&](int i) -> auto& { return before[i]; }, give);
    }
    for (int i = 0; i < degree; i++) send(first + i, entries[i], i);
  }

 private:
  const Densities densities;
  const int* const variable;
  const int edges, packs;
  const float step;
  const int points, length;
  const Fft& fft;
  float* const line;
  F* const values;
  C *const offset, *const spectra;
  Complex<Two>* const before;
  // Reflecting a density conjugates its transform. `scales` does that for a x, and makes the total mass 1.
  // `signs` does it for the sum of the others, which is read at -a x.
  Complex<float>* const scales;
  float* const signs;

  C* spectrum(long long i) const { return spectra + i * length; }
  static bool rescales(float a) { return fabs(a) < 1 - 1e-6f; }

  void receive(int edge, float a, int i) const {
    const F *belief = densities.belief(variable[edge]), *likelihood = densities.likelihood(edge);
    const int next = min(edge + 2, edges - 1);
    const F *next_belief = densities.belief(variable[next]), *next_likelihood = densities.likelihood(next);
    for (int j = 0; j < packs; j++) {
      __builtin_prefetch(next_belief + j), __builtin_prefetch(next_likelihood + j);
      values[j] = belief[j] / likelihood[j];
    }
    if (rescales(a)) shrink(values, points, fabs(a), line);
    fft.forward(values, spectrum(i));
    const float scale = 1 / lane_of(spectrum(i)->re, 0);
    const float sign = __builtin_copysignf(1, a);
    scales[i] = {scale, sign * scale};
    signs[i] = -sign;
  }

  void send(int edge, float a, int i) const {
    fft.inverse(spectrum(i), values);
    if (rescales(a)) stretch(values, points, fabs(a), line);
    F* likelihood = densities.likelihood(edge);
    for (int j = 0; j < packs; j++) likelihood[j] = damped(likelihood[j], values[j], step);
  }
};

class Variables {
 public:
  Variables(Worker& worker, Densities densities, const int* by_variable, int edges)
      : densities(densities),
        by_variable(by_variable),
        edges(edges),
        packs(densities.packs),
        laws(worker.scratch<F>(2 * packs)) {}

  void take_laws(const float* both) const { __builtin_memcpy(laws, both, sizeof(F) * 2 * packs); }

  // The prior, and messages that say nothing. Any range of edges will do, if all are covered.
  void start(int variable, int first, int last, float odds) const {
    const float rate = sigmoid(odds);
    for (int j = 0; j < packs; j++) densities.belief(variable)[j] = between(laws[j], laws[packs + j], F(rate));
    for (int edge = first; edge < last; edge++) {
      for (int j = 0; j < packs; j++) densities.likelihood(edge)[j] = 1.0f / (packs * F::lanes);
    }
  }

  // Of the variable whose edges are `by_variable[first]` and on.
  Moments update(int variable, int first, int last, float odds) const {
    F* belief = densities.belief(variable);
    for (int j = 0; j < packs; j++) belief[j] = 0;
    for (; first + 4 <= last; first += 4) add_log_product<4>(belief, first, 4);
    if (first < last) add_log_product<3>(belief, first, last - first);
    F top = belief[0];
    for (int j = 1; j < packs; j++) top = max(top, belief[j]);
    const auto positions = [&](int j) { return position(j * F::lanes, packs * F::lanes) + F::count(); };
    return believe(Team(), belief, top, laws, laws + packs, packs, odds, positions);
  }

 private:
  struct Team {
    static constexpr int rank = 0, size = 1;
    float sum(F a) const { return sum_of_lanes(a); }
    float largest(F a) const { return largest_of_lanes(a); }
  };

  const Densities densities;
  const int* const by_variable;
  const int edges, packs;
  F* const laws;

  // Four floored messages cannot underflow, so they share a logarithm.
  template <int COUNT>
  void add_log_product(F* total, int slot, int count) const {
    if constexpr (COUNT > 1 && COUNT < 4) {
      if (count < COUNT) return add_log_product<COUNT - 1>(total, slot, count);
    }
    const F *messages[COUNT], *next[COUNT];
    for (int i = 0; i < COUNT; i++) {
      messages[i] = densities.likelihood(by_variable[slot + i]);
      next[i] = densities.likelihood(by_variable[min(slot + i + 8ll, edges - 1ll)]);
    }
    for (int j = 0; j < packs; j++) {
      F product = 1;
#pragma GCC unroll 4
      for (int i = 0; i < COUNT; i++) product *= messages[i][j], __builtin_prefetch(next[i] + j);
      total[j] += fast_log(product);
    }
  }
};

// `messages` is room for a density for each variable and each edge.
__cpu__ void csbp_density(Worker& worker, const int* variable, const int* check_starts, const int* by_variable,
                          const int* variable_starts, int m, int most_degree, int points, float step,
                          const double* spacing, const float* entries, const float* laws, const float* offsets,
                          float* messages, const double* prior_odds, const double* group_law, int group_size,
                          double* odds, double* evidence, double* x, double* variance, double* activity,
                          signed char* status, int* iterations, int signals, int n, double tol,
                          double resolution, int max_iter) {
  const int edges = check_starts[m], packs = points / F::lanes;
  F* const room = reinterpret_cast<F*>(aligned(messages));
  const Densities densities{packs, room, room + (long long)n * packs};
  const Fft fft(worker, points);
  const Checks checks(worker, fft, densities, variable, edges, most_degree, step);
  const Variables variables(worker, densities, by_variable, edges);

  const auto start = [&](long long signal) {
    variables.take_laws(laws + signal * 2 * points);
    deal(worker, n, 16, [&](int j) {
      variables.start(j, variable_starts[j], variable_starts[j + 1], prior_odds[j]);
    });
  };

  const auto update_checks = [&](long long signal) {
    deal(worker, m, 4, [&](int i) {
      const int first = check_starts[i], degree = check_starts[i + 1] - first;
      checks.update(first, degree, entries + signal * edges + first, offsets + (signal * m + i) * points);
    });
  };

  const auto update_variables = [&](long long signal) {
    deal(worker, n, 16, [&](int j) {
      const Moments moments = variables.update(j, variable_starts[j], variable_starts[j + 1], odds[j]);
      evidence[j] = moments.evidence;
      activity[signal * n + j] = moments.activity;
      x[signal * n + j] = moments.mean * spacing[signal];
      variance[signal * n + j] = moments.variance * abs2(spacing[signal]);
    });
  };

  const Loop loop{prior_odds, group_law,  group_size, odds, evidence, x,          variance, activity,
                  status,     iterations, signals,    n,    tol,      resolution, max_iter};
  loop.run(worker, start, update_checks, update_variables);
}
