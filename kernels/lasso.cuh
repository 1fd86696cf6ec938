// All of the iteration for the LASSO and for basis pursuit, but its two matrix products.
// cuss/solvers/lasso/method.py has the equations.
//
// T is a real or complex number, or on the CPU a pack of them. S is the plain real type of what signals share.

#include "common.cuh"

// Filled by `rules` in method.py.
template <class S>
struct Rules {
  S tol, aim, rounding, relaxation, balance, leeway, first_threshold, far, overtime, pace, plateau, sparse;
};

// The numbers that steer one signal. The last two are for basis pursuit.
template <class R>
struct Controls {
  R lam, group_lam, tau;
  R milestone;  // the error that earns more time
  R deadline;
};

// The columns of one group are group[0], ..., group[size - 1]. Without groups, `members` and `starts` are null
// and each column is a group of its own.
struct Group {
  const int* members;
  int first, size;

  __device__ Group(const int* members, const int* starts, int index)
      : members(members),
        first(members ? starts[index] : index),
        size(members ? starts[index + 1] - first : 1) {}

  __device__ int operator[](int k) const { return members ? members[first + k] : first + k; }
};

// What the signals share, but for B. A null `strength` stands for ones.
template <class S>
struct Model {
  const S *bound, *strength, *weight;
  const int *members, *starts;
  int groups, m, n;
};

template <class T>
__device__ T* shifted(T* array, long long offset) { return array ? array + offset : nullptr; }

// One signal's vectors. `fit` is B x and `pull` is Bᴴ θ. For the LASSO the anchors are null.
template <class T>
struct Iterate {
  T *v, *x, *pull, *x_old, *v_anchor;          // n entries
  T *q, *theta, *fit, *theta_old, *q_anchor;  // m entries
  const T* b;

  // If these are arrays with a row for each signal.
  __device__ Iterate row(long long signal, int m, int n) const {
    const long long j = signal * n, i = signal * m;
    return {v + j, x + j,     pull + j, x_old + j,     shifted(v_anchor, j),
            q + i, theta + i, fit + i,  theta_old + i, shifted(q_anchor, i), b + i};
  }
};

template <class R>
__device__ R modulus(R a) { return fabs(a); }

template <class R>
__device__ R modulus(Complex<R> a) { return sqrt(abs2(a)); }

template <class R>
__device__ R positive_part(R a) { return max(a, R(0)); }

// The share of `size` that is left after shrinking it by `threshold`.
template <class R>
__device__ R shrinkage(R size, R threshold) { return select(size > threshold, 1 - threshold / size, R(0)); }

template <class R>
__device__ R shrink(R a, R threshold) { return a - max(-threshold, min(threshold, a)); }

template <class R>
__device__ Complex<R> shrink(Complex<R> a, R threshold) { return shrinkage(modulus(a), threshold) * a; }

// Entry i of v or q after a relaxed step to `base + push`, and then a share `back` of the way to any anchor.
// Here and in θ, near numbers are subtracted first. That is exact, and single precision needs it for a small lam.
template <class T>
__device__ T relax(T point, T base, T push, Real<T> relaxation, const T* anchor, long long i, Real<T> back) {
  point = point + relaxation * ((base - point) + push);
  return anchor ? point + back * (anchor[i] - point) : point;
}

// Relaxes entry j of v and shrinks it into x. A null `pull` leaves v as it is, for a round's first iteration.
template <class T, class R = Real<T>>
__device__ T entry_step(T* v, T* x, const T* pull, const T* anchor, int j, R weight, Controls<R> controls,
                        R relaxation, R back) {
  T point = v[j];
  if (pull) v[j] = point = relax(point, x[j], controls.tau * pull[j], relaxation, anchor, j, back);
  return x[j] = shrink(point, weight * (controls.tau * controls.lam));
}

// Shrinks a group of x whose entries have taken their step, and have that `energy`.
template <class T, class R = Real<T>>
__device__ void group_step(T* x, Group group, R energy, R weight, Controls<R> controls) {
  const R kept = shrinkage(R(sqrt(energy)), weight * (controls.tau * controls.group_lam));
  for (int k = 0; k < group.size; ++k) x[group[k]] = kept * x[group[k]];
}

template <class T, class R = Real<T>>
__device__ void primal_step(T* v, T* x, const T* pull, const T* anchor, Group group, R weight, Controls<R> controls,
                            R relaxation, R back) {
  R energy = 0;
  for (int k = 0; k < group.size; ++k)
    energy += abs2(entry_step(v, x, pull, anchor, group[k], weight, controls, relaxation, back));
  if (group.members) group_step(x, group, energy, weight, controls);
}

// Relaxes entry i of q, and returns that of θ. `load` is τ times its bound.
template <class T, class R = Real<T>>
__device__ T dual_step(T* q, const T* anchor, long long i, T b, T fit, R load, R relaxation, R back) {
  const T theta = (1 / (anchor ? load : 1 + load)) * ((q[i] - fit) + (b - fit));
  q[i] = relax(q[i], fit, load * theta, relaxation, anchor, i, back);
  return theta;
}

// What a team does for a signal between rounds. A member adds up its terms in a `Sum`, which may be wider than R.
template <class T, class Team, class S = Real<T>, class Sum = Real<T>>
struct Review {
  using R = Real<T>;
  const Team team;
  const Iterate<T> now;
  const Model<S> model;
  const Rules<S>& rules;
  Controls<R>& controls;

  // Begins `fresh` signals at x = 0. θ is b, or b / bound for basis pursuit, and is scaled to be about feasible.
  __device__ void start(Flag<R> fresh) const {
    R largest = 0;
    for (int j = team.rank; j < model.n; j += team.size) largest = max(largest, modulus(now.pull[j]) / model.weight[j]);
    const R t = max(team.largest(largest) / (controls.lam + controls.group_lam), R(1));
    const R tau = now.v_anchor ? rules.first_threshold * t : sqrt(t);
    for (int j = team.rank; j < model.n; j += team.size) {
      now.x_old[j] = select(fresh, T{}, now.x_old[j]);
      restart(fresh, now.v, now.v_anchor, j, (tau / t) * now.pull[j]);
    }
    for (int i = team.rank; i < model.m; i += team.size) {
      const T theta = (1 / t) * now.theta[i];
      now.theta_old[i] = select(fresh, theta, now.theta_old[i]);
      restart(fresh, now.q, now.q_anchor, i, tau * model.bound[i] * theta);
    }
    controls.tau = select(fresh, tau, controls.tau);
    controls.milestone = select(fresh, R(rules.tol - rules.rounding), controls.milestone);
    controls.deadline = select(fresh, R(0), controls.deadline);
  }

  // The `Status` after so many iterations, which may be the `last`.
  __device__ R status(R iterations, Flag<R> last) const {
    const R verdict = now.v_anchor ? pursuit_status(duality(), iterations, last) : lasso_status(duality());
    return mark(verdict == R(RUNNING) && last, MAX_ITER, verdict);
  }

  // Sets the next v and q, and a new step if it is time to `retune`.
  __device__ void go_on(Flag<R> retune, R back) const {
    if (any_of(retune)) {
      const R target = rules.balance * ratio(retune);
      controls.tau = select(retune && isfinite(target) && target > 0, R(sqrt(controls.tau * target)), controls.tau);
    }
    const R tau = controls.tau;
    const Flag<R> anew = retune || R(now.v_anchor ? 0 : 1) > 0;  // the LASSO begins every round anew
    if (any_of(!anew)) {  // the anchored iteration goes on, and q has taken its step already
      for (int j = team.rank; j < model.n; j += team.size) {
        const T relaxed = relax(now.v[j], now.x[j], tau * now.pull[j], R(rules.relaxation), now.v_anchor, j, back);
        now.v[j] = select(anew, now.v[j], relaxed);
      }
    }
    if (!any_of(anew)) return;
    for (int j = team.rank; j < model.n; j += team.size)
      restart(anew, now.v, now.v_anchor, j, now.x[j] + tau * now.pull[j]);
    for (int i = team.rank; i < model.m; i += team.size)
      restart(anew, now.q, now.q_anchor, i, now.fit[i] + tau * model.bound[i] * now.theta[i]);
  }

  // One member's terms of h(x) and of h(x) − Re(xᴴ Bᴴθ) / t, and t itself.
  struct Duality {
    R penalty, gap, t;
  };

  __device__ Duality duality() const {
    Sum dual = 0;
    for (int i = team.rank; i < model.m; i += team.size) dual += abs2(now.theta[i]);
    const R slack = rules.rounding * sqrt(total(dual)), lam = controls.lam, group_lam = controls.group_lam;

    Sum penalty = 0, overlap = 0;
    R excess = 0;
    for (int g = team.rank; g < model.groups; g += team.size) {
      const Group group(model.members, model.starts, g);
      const S weight = model.weight[group[0]], discount = 1 / weight;
      R sum = 0, energy = 0, over = 0;
      for (int k = 0; k < group.size; ++k) {
        const T x = now.x[group[k]], pull = now.pull[group[k]];
        sum += modulus(x);
        energy += abs2(x);
        over += abs2(positive_part((modulus(pull) - slack) * discount - lam));
        overlap += inner(x, pull);
      }
      penalty += weight * (model.members ? lam * sum + group_lam * sqrt(energy) : lam * sum);
      excess = max(excess, over);
    }
    const R t = max(R(1), R(sqrt(team.largest(excess)) + lam) / (group_lam + lam));
    return {R(penalty), R(penalty) - R(overlap) / t, t};
  }

  __device__ R lasso_status(Duality terms) const {
    Sum cost = terms.penalty, shortfall = terms.gap;
    for (int i = team.rank; i < model.m; i += team.size) {
      const T residual = now.b[i] - now.fit[i];
      cost += abs2(residual) / 2;
      shortfall += abs2(residual - (1 / terms.t) * now.theta[i]) / 2;
    }
    const R objective = total(cost), gap = total(shortfall);
    const R verdict = mark(positive_part(gap) <= (rules.tol - rules.rounding) * objective, CONVERGED, R(RUNNING));
    return mark(!isfinite(gap + objective), DIVERGED, verdict);
  }

  // It also grants overtime to a signal that has passed its milestone.
  __device__ R pursuit_status(Duality terms, R iterations, Flag<R> last) const {
    const R error = pursuit_error(terms);
    const Flag<R> passed = error <= controls.milestone;
    controls.milestone = select(passed, error / rules.pace, controls.milestone);
    controls.deadline = select(passed, rules.overtime * iterations, controls.deadline);
    const R due = controls.deadline * select(non_zeros() < rules.sparse * model.m, R(rules.plateau), R(1));
    const R goal = select(iterations >= due || last, R(rules.tol), R(rules.aim));
    R verdict = mark(infeasible(), STALLED, R(RUNNING));
    verdict = mark(error <= positive_part(goal - rules.rounding), CONVERGED, verdict);
    return mark(error != error, DIVERGED, verdict);
  }

  // NaN after a blow-up.
  __device__ R pursuit_error(Duality terms) const {
    Sum misfit = 0, size = 0, y_misfit = 0, y_size = 0, price = 0;
    for (int i = team.rank; i < model.m; i += team.size) {
      const T residual = now.b[i] - now.fit[i];
      const S evenness = 1 / model.bound[i], strength = model.strength ? model.strength[i] : 1;
      misfit += abs2(residual) * evenness;
      size += abs2(now.b[i]) * evenness;
      y_misfit += abs2(residual) * strength;
      y_size += abs2(now.b[i]) * strength;
      price += inner(now.theta[i], residual);
    }
    const R missed = total(misfit), share = sqrt(max(missed / total(size), total(y_misfit) / total(y_size)));
    const R penalty = total(terms.penalty), slackness = total(terms.gap);
    const R gap = fabs(slackness) + fabs(total(price)) / terms.t;
    const R error = max(select(gap > 0, gap / penalty, R(0)), select(missed > 0, share, R(0)));
    return select(isfinite(gap + missed), error, (gap + missed) * 0);
  }

  __device__ R non_zeros() const {
    Sum count = 0;
    for (int j = team.rank; j < model.n; j += team.size) count += select(abs2(now.x[j]) > 0, R(1), R(0));
    return total(count);
  }

  // Whether θ proves that no solution of B x = b has ‖x‖ ≤ far ‖b‖.
  __device__ Flag<R> infeasible() const {
    Sum value = 0, size = 0, force = 0;
    for (int i = team.rank; i < model.m; i += team.size) {
      value += inner(now.b[i], now.theta[i]);
      size += abs2(now.b[i]);
    }
    for (int j = team.rank; j < model.n; j += team.size) force += abs2(now.pull[j]);
    const R proof = total(value), b_energy = total(size);
    return proof > rules.far * sqrt(b_energy * total(force));
  }

  // ‖Δx‖ / ‖√l Δθ‖, within `leeway` of ‖x‖ / ‖√l θ‖. For `chosen` signals the old values become the present ones.
  __device__ R ratio(Flag<R> chosen) const {
    Sum primal = 0, primal_change = 0, dual = 0, dual_change = 0;
    for (int j = team.rank; j < model.n; j += team.size) {
      primal += abs2(now.x[j]);
      primal_change += abs2(now.x[j] - now.x_old[j]);
      now.x_old[j] = select(chosen, now.x[j], now.x_old[j]);
    }
    for (int i = team.rank; i < model.m; i += team.size) {
      dual += model.bound[i] * abs2(now.theta[i]);
      dual_change += model.bound[i] * abs2(now.theta[i] - now.theta_old[i]);
      now.theta_old[i] = select(chosen, now.theta[i], now.theta_old[i]);
    }
    const R whole = sqrt(total(primal) / total(dual)), recent = sqrt(total(primal_change) / total(dual_change));
    const R least = whole / rules.leeway, most = whole * rules.leeway;
    return select(recent < least, least, select(recent > most, most, recent));
  }

  __device__ R total(Sum terms) const { return team.sum(R(terms)); }

  __device__ static R mark(Flag<R> chosen, Status status, R other) { return select(chosen, R(status), other); }

  __device__ static void restart(Flag<R> chosen, T* point, T* anchor, int i, T value) {
    point[i] = select(chosen, value, point[i]);
    if (anchor) anchor[i] = select(chosen, value, anchor[i]);
  }
};

// Ends a round of one signal, or with no `iterations` starts it. Its first member writes `status` and `stored`.
template <class Sum, class T, class Team, class R = Real<T>>
__device__ void review_signal(Team team, Iterate<T> now, Model<R> model, const Rules<R>& rules, Controls<R>& stored,
                              signed char& status, int iterations, bool last, bool retune, R back) {
  Controls<R> controls = stored;  // read before the reductions, whose barriers let one member write after them
  const Review<T, Team, R, Sum> review{team, now, model, rules, controls};
  R verdict = RUNNING;
  if (iterations == 0) review.start(true);
  else if ((verdict = review.status(R(iterations), last)) == R(RUNNING)) review.go_on(retune, back);
  if (team.rank == 0) status = (signed char)verdict, stored = controls;
}
