// All of the iteration for the LASSO and for basis pursuit, but its two matrix products.
// cuss/solvers/lasso/method.py has the equations.
//
//   lasso_primal   relaxes v and shrinks it into x      a thread for each group of each signal
//   lasso_dual     finds θ and relaxes q                a thread for each measurement of each signal
//   lasso_review   tests the gap and adapts the step    a block for each signal
//
// Arrays hold a row for each signal. `fit` is B x and `pull` is Bᴴ θ. Without groups, `members` and `starts`
// are null and each column is a group of its own, so that neighbouring threads touch neighbouring entries.
// For the LASSO the anchors, `milestone` and `deadline` are null.

#include "common.cuh"
#include "team.cuh"

// The columns of one group are group[0], ..., group[size - 1].
struct Group {
  const int* members;
  int first, size;

  __device__ Group(const int* members, const int* starts, int index)
      : members(members),
        first(starts ? starts[index] : index),
        size(starts ? starts[index + 1] - first : 1) {}

  __device__ int operator[](int k) const { return members ? members[first + k] : first + k; }
};

template <class T>
__device__ Real<T> modulus(T a) { return sqrt(abs2(a)); }

template <class R>
__device__ R positive_part(R a) { return a > 0 ? a : R(0); }

// The share of `size` that is left after shrinking it by `threshold`.
template <class R>
__device__ R shrinkage(R size, R threshold) { return size > threshold ? 1 - threshold / size : R(0); }

// Entry i of v or q after a relaxed step to `target`, and then a share `back` of the way to any anchor.
template <class T>
__device__ T relax(T point, T target, Real<T> relaxation, const T* anchor, long long i, Real<T> back) {
  point = point + relaxation * (target - point);
  return anchor ? point + back * (anchor[i] - point) : point;
}

// A null `pull` leaves v as it is, for the first iteration of a round.
// instances: {float, double, Complex<float>, Complex<double>}
template <class T>
__global__ void lasso_primal(T* __restrict__ v, T* __restrict__ x, const T* __restrict__ pull,
                             const Real<T>* tau, const Real<T>* lam, const Real<T>* group_lam,
                             const Real<T>* weight, const int* members, const int* starts, int groups, int n,
                             long long count, Real<T> relaxation, const T* v_anchor, Real<T> back) {
  using R = Real<T>;
  const long long thread = global_thread();
  if (thread >= count * groups) return;
  const long long signal = thread / groups, row = signal * n;
  const Group group(members, starts, int(thread - signal * groups));
  const R step = tau[signal], scale = step * weight[group[0]];

  R energy = 0;
  for (int k = 0; k < group.size; ++k) {
    const long long i = row + group[k];
    T point = v[i];
    if (pull) v[i] = point = relax(point, x[i] + step * pull[i], relaxation, v_anchor, i, back);
    const T shrunk = shrinkage(modulus(point), scale * lam[signal]) * point;
    x[i] = shrunk;
    energy += abs2(shrunk);
  }
  if (!members) return;
  const R kept = shrinkage(R(sqrt(energy)), scale * group_lam[signal]);
  for (int k = 0; k < group.size; ++k) x[row + group[k]] = kept * x[row + group[k]];
}

// instances: {float, double, Complex<float>, Complex<double>}
template <class T>
__global__ void lasso_dual(T* __restrict__ q, T* __restrict__ theta, const T* __restrict__ fit,
                           const T* __restrict__ b, const Real<T>* tau, const Real<T>* bound, int m,
                           long long count, Real<T> relaxation, const T* q_anchor, Real<T> back) {
  using R = Real<T>;
  const long long i = global_thread();
  if (i >= count * m) return;
  const long long signal = i / m;
  const R load = tau[signal] * bound[i - signal * m];
  const T dual = (1 / (q_anchor ? load : 1 + load)) * (q[i] + b[i] - R(2) * fit[i]);
  theta[i] = dual;
  q[i] = relax(q[i], fit[i] + load * dual, relaxation, q_anchor, i, back);
}

// One thread's terms of h(x) and of h(x) − Re(xᴴ Bᴴθ) / t, and t itself.
template <class R>
struct Duality {
  R penalty, gap, t;
};

// One signal's rows at the end of a round, and the block that reduces them.
template <class T>
struct Iterate {
  using R = Real<T>;
  Block team;
  const T *x, *fit, *theta, *pull;
  int m, n;

  __device__ Duality<R> duality(R lam, R group_lam, const R* weight, const int* members, const int* starts,
                                int groups, R rounding) const {
    R dual = 0;
    for (int i = team.rank; i < m; i += team.size) dual += abs2(theta[i]);
    const R slack = rounding * sqrt(team.sum(dual));

    R penalty = 0, overlap = 0, excess = 0;
    for (int g = team.rank; g < groups; g += team.size) {
      const Group group(members, starts, g);
      const R w = weight[group[0]];
      R sum = 0, energy = 0, over = 0;
      for (int k = 0; k < group.size; ++k) {
        const int j = group[k];
        sum += modulus(x[j]);
        energy += abs2(x[j]);
        over += abs2(positive_part((modulus(pull[j]) - slack) / w - lam));
        overlap += inner(x[j], pull[j]);
      }
      penalty += w * (lam * sum + group_lam * sqrt(energy));
      excess = max(excess, over);
    }
    const R t = max(R(1), R(sqrt(team.largest(excess)) + lam) / (group_lam + lam));
    return {penalty, penalty - overlap / t, t};
  }

  __device__ Status lasso_status(Duality<R> terms, const T* b, R tol) const {
    R objective = terms.penalty, gap = terms.gap;
    for (int i = team.rank; i < m; i += team.size) {
      const T residual = b[i] - fit[i];
      objective += abs2(residual) / 2;
      gap += abs2(residual - (1 / terms.t) * theta[i]) / 2;
    }
    objective = team.sum(objective);
    gap = team.sum(gap);
    if (!isfinite(gap + objective)) return DIVERGED;
    return positive_part(gap) <= tol * objective ? CONVERGED : RUNNING;
  }

  // Basis pursuit's error, which is NaN after a blow-up. A null `strength` stands for ones.
  __device__ R pursuit_error(Duality<R> terms, const T* b, const R* bound, const R* strength) const {
    R misfit = 0, size = 0, y_misfit = 0, y_size = 0, price = 0;
    for (int i = team.rank; i < m; i += team.size) {
      const T residual = b[i] - fit[i];
      misfit += abs2(residual) / bound[i];
      size += abs2(b[i]) / bound[i];
      y_misfit += abs2(residual) * (strength ? strength[i] : R(1));
      y_size += abs2(b[i]) * (strength ? strength[i] : R(1));
      price += inner(theta[i], residual);
    }
    misfit = team.sum(misfit);
    const R share = sqrt(max(misfit / team.sum(size), team.sum(y_misfit) / team.sum(y_size)));
    const R penalty = team.sum(terms.penalty), slackness = team.sum(terms.gap);
    const R gap = fabs(slackness) + fabs(team.sum(price)) / terms.t;
    if (!isfinite(gap + misfit)) return (gap + misfit) * 0;
    return max(gap > 0 ? gap / penalty : R(0), misfit > 0 ? share : R(0));
  }

  __device__ R non_zeros() const {
    R count = 0;
    for (int j = team.rank; j < n; j += team.size) count += abs2(x[j]) > 0;
    return team.sum(count);
  }

  // Whether θ proves that no solution of B x = b has ‖x‖ ≤ far ‖b‖.
  __device__ bool infeasible(const T* b, R far) const {
    R value = 0, size = 0, force = 0;
    for (int i = team.rank; i < m; i += team.size) {
      value += inner(b[i], theta[i]);
      size += abs2(b[i]);
    }
    for (int j = team.rank; j < n; j += team.size) force += abs2(pull[j]);
    value = team.sum(value);
    size = team.sum(size);
    return value > far * sqrt(size * team.sum(force));
  }

  // ‖Δx‖ / ‖√l Δθ‖, within `leeway` of ‖x‖ / ‖√l θ‖. The old values become the present ones.
  __device__ R ratio(T* x_old, T* theta_old, const R* bound, R leeway) const {
    R primal = 0, primal_change = 0, dual = 0, dual_change = 0;
    for (int j = team.rank; j < n; j += team.size) {
      primal += abs2(x[j]);
      primal_change += abs2(x[j] - x_old[j]);
      x_old[j] = x[j];
    }
    for (int i = team.rank; i < m; i += team.size) {
      dual += bound[i] * abs2(theta[i]);
      dual_change += bound[i] * abs2(theta[i] - theta_old[i]);
      theta_old[i] = theta[i];
    }
    const R whole = sqrt(team.sum(primal) / team.sum(dual));
    const R recent = sqrt(team.sum(primal_change) / team.sum(dual_change));
    return recent < whole / leeway ? whole / leeway : recent > whole * leeway ? whole * leeway : recent;
  }
};

// Ends a round: sets the status and, for a signal that goes on, the step and the next v and q.
// instances: {float, double, Complex<float>, Complex<double>}
template <class T>
__global__ void __launch_bounds__(512, 1)
lasso_review(signed char* status, T* v, T* q, Real<T>* tau, T* x_old, T* theta_old, const T* x, const T* fit,
             const T* theta, const T* pull, const T* b, const Real<T>* lam, const Real<T>* group_lam,
             const Real<T>* bound, const Real<T>* weight, const int* members, const int* starts, int groups,
             int m, int n, Real<T> tol, Real<T> rounding, long long iterations, long long last, bool retune,
             Real<T> balance, Real<T> leeway, T* v_anchor, T* q_anchor, Real<T> back, Real<T> aim,
             Real<T> far, double overtime, Real<T> pace, int plateau, Real<T>* milestone,
             long long* deadline, double sparse, const Real<T>* strength) {
  using R = Real<T>;
  const long long signal = blockIdx.x, entries = signal * n, rows = signal * m;
  const Block team;
  const Iterate<T> now{team, x + entries, fit + rows, theta + rows, pull + entries, m, n};
  R step = tau[signal];

  const Duality<R> terms =
      now.duality(lam[signal], group_lam[signal], weight, members, starts, groups, rounding);
  Status verdict = RUNNING;
  if (v_anchor) {
    // All threads read these before the reductions, whose barriers let one thread write them after.
    const R goal = milestone[signal];
    long long due = deadline[signal];
    const R error = now.pursuit_error(terms, b + rows, bound, strength);
    if (error <= goal) due = (long long)(overtime * iterations);
    if (error <= goal && team.rank == 0) milestone[signal] = error / pace, deadline[signal] = due;
    if (now.non_zeros() < sparse * m) due *= plateau;
    if (now.infeasible(b + rows, far)) verdict = STALLED;
    if (error <= positive_part((iterations >= min(due, last) ? tol : aim) - rounding)) verdict = CONVERGED;
    if (error != error) verdict = DIVERGED;
  } else {
    verdict = now.lasso_status(terms, b + rows, tol - rounding);
  }
  if (verdict == RUNNING && iterations >= last) verdict = MAX_ITER;
  if (team.rank == 0) status[signal] = verdict;
  if (verdict != RUNNING) return;

  if (retune) {
    const R target = balance * now.ratio(x_old + entries, theta_old + rows, bound, leeway);
    if (isfinite(target) && target > 0) step = sqrt(step * target);
    if (team.rank == 0) tau[signal] = step;
  }
  if (v_anchor && !retune) {  // the anchored iteration goes on, and q has taken its step already
    for (long long j = entries + team.rank; j < entries + n; j += team.size)
      v[j] = relax(v[j], x[j] + step * pull[j], R(2), v_anchor, j, back);
    return;
  }
  for (long long j = entries + team.rank; j < entries + n; j += team.size) {
    v[j] = x[j] + step * pull[j];
    if (v_anchor) v_anchor[j] = v[j];
  }
  for (int i = team.rank; i < m; i += team.size) {
    q[rows + i] = now.fit[i] + step * bound[i] * now.theta[i];
    if (q_anchor) q_anchor[rows + i] = q[rows + i];
  }
}
