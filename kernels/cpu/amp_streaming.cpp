// Half an AMP iteration for a large or sparse matrix, or an operator: all that follows one of the two
// products, which BLAS or SciPy has made. A worker takes a signal, and its lanes share the entries.

#include "amp.cuh"
#include "cpu/team.h"

// The arguments are those of the GPU's `amp_streaming`.
template <class T, int K>
__cpu__ void amp_streaming(Worker& worker, bool adjoint, int iteration, const T* product, const T* measured,
                           Real<T>* table, int signals, T* s, T* estimate, T* damped, bool* blown_up,
                           Real<T>* variance, Real<T>* activity, signed char* status, int* iterations,
                           const Real<T>* gains, const Real<T>* prior, int rows, int n, int measurements,
                           int columns, int group_size, Real<T> group_log_odds, Real<T> least_squares_gain,
                           Real<T> undamped_stalls, bool orthogonal, bool learn_noise, bool textbook,
                           Real<T> tol, Real<T> resolution, int max_iter, int period) {
  using R = Pack<Real<T>>;
  using Team = Along<Real<T>>;
  const Team team = adjoint ? Team(n, max(group_size, 1)) : Team(rows);
  const Model<R, decltype(team.view(gains))> model{
      team.view(gains), team.view(prior), rows, n, measurements, columns, group_size, group_log_odds,
      least_squares_gain, undamped_stalls, orthogonal, learn_noise, textbook, tol, resolution};

  worker.share(signals, 1, [&](long long signal) {
    if (status[signal] != RUNNING) return;
    auto own = [&](auto* batch) { return team.view(batch + signal * team.length); };
    State<R, K> state{};
    state.load(table + signal, signals, !prior);
    if (adjoint) {
      const R judged = update_entries<Wide<T>>(team, model, state, iteration % period == 0, R(blown_up[signal]) != 0,
                                               own(product), own(estimate), own(damped), own(variance), own(activity));
      status[signal] = within_limit(lane_of(judged, 0), iteration, max_iter);
      iterations[signal] = iteration;
    } else {
      blown_up[signal] = any_of(
          update_measurements<Wide<T>>(team, model, state, R(iteration) == 1, own(measured), own(product), own(s)));
    }
    state.for_each(!prior, [&](R number, int row) { table[signal + (long long)signals * row] = lane_of(number, 0); });
  });
}
