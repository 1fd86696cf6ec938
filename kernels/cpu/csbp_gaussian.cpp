// Belief propagation with means and variances, from the first message to the last.
//
// The work is in the denoiser, so a lane takes a variable. Variables of like degree form a bundle, which has a
// row for each of their edges: `Bundles` in cuss/solvers/csbp/gaussian.py. A check keeps only its two sums,
// and what it sends is worked out where it is needed.
//
// The bundles are dealt into parts, each of which adds up its own terms for every check. So the messages stay
// in one core's cache. The number of parts is the graph's, so the sums do not depend on that of the workers.

#include "cpu/csbp_loop.h"
#include "csbp_gaussian.cuh"

constexpr int BUNDLE = 8;

// `messages` is room for [row][mean, var][BUNDLE], and `sums` for [1 + parts][m][2].
template <int K>
__cpu__ void csbp_gaussian(Worker& worker, const int* members, const int* bundle_starts, const double* row_value,
                           const int* row_check, const double* law, int m, int most_degree, int parts,
                           double step, const double* y, const double* noise, const double* first_x,
                           const double* first_variance, double* messages, double* sums,
                           const double* prior_odds, const double* group_law, int group_size, double* odds,
                           double* evidence, double* x, double* variance, double* activity,
                           signed char* status, int* iterations, int signals, int n, double tol,
                           double resolution, int max_iter) {
  using D = Pack<double>;
  constexpr int L = D::lanes;
  const int packs = (n + L - 1) / L;
  Check<double>* const checks = reinterpret_cast<Check<double>*>(sums);
  const auto terms_of = [&](long long part) { return reinterpret_cast<Terms<double>*>(sums) + (1 + part) * m; };
  Likelihood<D>* const received = worker.scratch<Likelihood<D>>(most_degree);
  messages = aligned(messages);

  // L variables: a bundle, or as much of one as a pack holds.
  struct Abreast {
    const int* members;
    int count, lane, first_row, degree;
    double* messages;

    long long slot(int i) const { return (long long)(first_row + i) * BUNDLE + lane; }
    D& mean(int i) const { return *reinterpret_cast<D*>(messages + 2 * slot(i) - lane); }
    D& var(int i) const { return (&mean(i))[BUNDLE / L]; }
  };

  // Calls `update` on this worker's variables, and adds up what they then send.
  const auto for_variables = [&](auto update) {
    deal(worker, parts, 1, [&](int part) {
      Terms<double>* const terms = terms_of(part);
      for (int check = 0; check < m; check++) terms[check] = {};
      deal(worker, packs, 16, part, parts, [&](int pack) {
        const int first = pack * L, *rows = bundle_starts + first / BUNDLE;
        const Abreast own{members + first, min(L, n - first), first % BUNDLE, rows[0], rows[1] - rows[0], messages};
        update(own);
        for (int i = 0; i < own.degree; i++) {
          const auto sent = Terms<D>::of(D::load(row_value + own.slot(i)), own.mean(i), own.var(i));
          const int* receivers = row_check + own.slot(i);
#pragma GCC unroll 8
          for (int lane = 0; lane < L; lane++) {
            terms[receivers[lane]] += {lane_of(sent.fit, lane), lane_of(sent.spread, lane)};
          }
        }
      });
    });
  };

  const auto gather = [](const double* from, const int* indices, long long stride = 1) {
    D found;
#pragma GCC unroll 8
    for (int lane = 0; lane < L; lane++) found.v[lane] = from[indices[lane] * stride];
    return found;
  };

  const auto start = [&](long long signal) {
    for_variables([&](const Abreast& own) {
      const D mean = gather(first_x + signal * n, own.members);
      const D var = gather(first_variance + signal * n, own.members);
      for (int i = 0; i < own.degree; i++) own.mean(i) = mean, own.var(i) = var;
    });
  };

  const auto update_checks = [&](long long signal) {
    deal(worker, m, 512, [&](int check) {
      Terms<double> terms;
      for (int part = 0; part < parts; part++) terms += terms_of(part)[check];
      checks[check] = terms.against(y[signal * m + check], noise[signal * m + check]);
    });
  };

  const auto update_variables = [&](long long signal) {
    for_variables([&](const Abreast& own) {
      for (int i = 0; i < own.degree; i++) {
        const int* senders = row_check + own.slot(i);
        const Check<D> check{gather(&checks->residual, senders, 2), gather(&checks->spread, senders, 2)};
        received[i] = check.sends(D::load(row_value + own.slot(i)), own.mean(i), own.var(i));
      }
      const Belief<D> belief = update_variable<K>(
          law, gather(odds, own.members), 0, own.degree, step, [&](int i) -> auto& { return received[i]; },
          [&](int i) -> D& { return own.mean(i); }, [&](int i) -> D& { return own.var(i); });
      for (int lane = 0; lane < own.count; lane++) {
        const int j = own.members[lane];
        x[signal * n + j] = lane_of(belief.x, lane);
        variance[signal * n + j] = lane_of(belief.variance, lane);
        activity[signal * n + j] = lane_of(belief.activity, lane);
        evidence[j] = lane_of(belief.evidence, lane);
      }
    });
  };

  const Loop loop{prior_odds, group_law,  group_size, odds, evidence, x,          variance, activity,
                  status,     iterations, signals,    n,    tol,      resolution, max_iter};
  loop.run(worker, start, update_checks, update_variables);
}
