// The steps of lasso.cuh on the GPU, between the products of cuBLAS or cuSPARSE.
//
//   lasso_primal   relaxes v and shrinks it into x      a thread for each group of each signal
//   lasso_dual     finds θ and relaxes q                a thread for each measurement of each signal
//   lasso_review   tests the gap and adapts the step    a block for each signal
//
// Arrays hold a row for each signal. Without groups, neighbouring threads touch neighbouring entries.

#include "lasso.cuh"
#include "team.cuh"

// instances: {float, double, Complex<float>, Complex<double>}
template <class T>
__global__ void lasso_primal(T* __restrict__ v, T* __restrict__ x, const T* __restrict__ pull, const T* v_anchor,
                             const Real<T>* controls, const Real<T>* weight, const int* members, const int* starts,
                             int groups, int n, long long count, Real<T> relaxation, Real<T> back) {
  const long long thread = global_thread();
  if (thread >= count * groups) return;
  const long long signal = thread / groups, row = signal * n;
  const Group group(members, starts, int(thread - signal * groups));
  primal_step(v + row, x + row, shifted(pull, row), shifted(v_anchor, row), group, weight[group[0]],
              reinterpret_cast<const Controls<Real<T>>*>(controls)[signal], relaxation, back);
}

// instances: {float, double, Complex<float>, Complex<double>}
template <class T>
__global__ void lasso_dual(T* __restrict__ q, T* __restrict__ theta, const T* __restrict__ fit,
                           const T* __restrict__ b, const T* q_anchor, const Real<T>* controls, const Real<T>* bound,
                           int m, long long count, Real<T> relaxation, Real<T> back) {
  const long long i = global_thread();
  if (i >= count * m) return;
  const long long signal = i / m;
  const Real<T> tau = reinterpret_cast<const Controls<Real<T>>*>(controls)[signal].tau;
  theta[i] = dual_step(q, q_anchor, i, b[i], fit[i], tau * bound[i - signal * m], relaxation, back);
}

// instances: {float, double, Complex<float>, Complex<double>}
template <class T>
__global__ void __launch_bounds__(512, 1)
lasso_review(signed char* status, Real<T>* controls, T* v, T* x, T* pull, T* x_old, T* v_anchor, T* q, T* theta,
             T* fit, T* theta_old, T* q_anchor, const T* b, const Real<T>* bound, const Real<T>* strength,
             const Real<T>* weight, const int* members, const int* starts, int groups, int m, int n,
             const Real<T>* rules, int iterations, bool last, bool retune, Real<T> back) {
  using R = Real<T>;
  const long long signal = blockIdx.x;
  const Iterate<T> all{v, x, pull, x_old, v_anchor, q, theta, fit, theta_old, q_anchor, b};
  const Model<R> model{bound, strength, weight, members, starts, groups, m, n};
  review_signal<R>(Block(), all.row(signal, m, n), model, *reinterpret_cast<const Rules<R>*>(rules),
                   reinterpret_cast<Controls<R>*>(controls)[signal], status[signal], iterations, last, retune, back);
}
