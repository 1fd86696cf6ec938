// CUDA's mathematical functions. The fast ones are as exact here as the slow ones.
#pragma once

#define SIMT_UNARY(name)                                          \
  inline float name##f(float a) { return __builtin_##name##f(a); } \
  inline float name(float a) { return __builtin_##name##f(a); }    \
  inline double name(double a) { return __builtin_##name(a); }
SIMT_UNARY(acos) SIMT_UNARY(acosh) SIMT_UNARY(asin) SIMT_UNARY(asinh) SIMT_UNARY(atan) SIMT_UNARY(atanh)
SIMT_UNARY(cbrt) SIMT_UNARY(ceil) SIMT_UNARY(cos) SIMT_UNARY(cosh) SIMT_UNARY(erf) SIMT_UNARY(erfc)
SIMT_UNARY(exp) SIMT_UNARY(exp2) SIMT_UNARY(exp10) SIMT_UNARY(expm1) SIMT_UNARY(fabs) SIMT_UNARY(floor)
SIMT_UNARY(lgamma) SIMT_UNARY(log) SIMT_UNARY(log2) SIMT_UNARY(log10) SIMT_UNARY(log1p) SIMT_UNARY(logb)
SIMT_UNARY(nearbyint) SIMT_UNARY(rint) SIMT_UNARY(round) SIMT_UNARY(sin) SIMT_UNARY(sinh) SIMT_UNARY(sqrt)
SIMT_UNARY(tan) SIMT_UNARY(tanh) SIMT_UNARY(tgamma) SIMT_UNARY(trunc)

#define SIMT_BINARY(name)                                                      \
  inline float name##f(float a, float b) { return __builtin_##name##f(a, b); } \
  inline float name(float a, float b) { return __builtin_##name##f(a, b); }    \
  inline double name(double a, double b) { return __builtin_##name(a, b); }
SIMT_BINARY(atan2) SIMT_BINARY(copysign) SIMT_BINARY(fdim) SIMT_BINARY(fmax) SIMT_BINARY(fmin)
SIMT_BINARY(fmod) SIMT_BINARY(hypot) SIMT_BINARY(nextafter) SIMT_BINARY(pow) SIMT_BINARY(remainder)

namespace simt {

// Reduced first, so that whole and half turns give exact zeros as they do in CUDA.
inline double sin_pi(double a) {
  const double nearest = rint(a), sine = sin(3.14159265358979323846 * (a - nearest));
  return fmod(nearest, 2.0) == 0 ? sine : -sine;
}
inline double cos_pi(double a) { return sin_pi(0.5 - fabs(remainder(a, 2.0))); }

}  // namespace simt

// Defines the functions for type R. `f` ends their names, and `builtin` ends those of g++'s own.
#define SIMT_FOR_PRECISION(R, f, builtin)                                                   \
  inline R rsqrt##f(R a) { return 1 / sqrt(a); }                                            \
  inline R fma##f(R a, R b, R c) { return __builtin_fma##builtin(a, b, c); }                \
  inline R ldexp##f(R a, int power) { return __builtin_ldexp##builtin(a, power); }          \
  inline R scalbn##f(R a, int power) { return __builtin_scalbn##builtin(a, power); }        \
  inline R frexp##f(R a, int* power) { return __builtin_frexp##builtin(a, power); }         \
  inline int ilogb##f(R a) { return __builtin_ilogb##builtin(a); }                          \
  inline long long llrint##f(R a) { return __builtin_llrint##builtin(a); }                  \
  inline R sinpi##f(R a) { return simt::sin_pi(a); }                                        \
  inline R cospi##f(R a) { return simt::cos_pi(a); }                                        \
  inline R normcdf##f(R a) { return 0.5 * erfc(-0.70710678118654752440 * a); }              \
  inline void sincos##f(R a, R* sine, R* cosine) { *sine = sin(a), *cosine = cos(a); }      \
  inline void sincospi##f(R a, R* sine, R* cosine) { *sine = sinpi##f(a), *cosine = cospi##f(a); }
SIMT_FOR_PRECISION(float, f, f)
SIMT_FOR_PRECISION(float, , f)
SIMT_FOR_PRECISION(double, , )

#define SIMT_CLASSIFY(R)                                      \
  inline bool isfinite(R a) { return __builtin_isfinite(a); } \
  inline bool isinf(R a) { return __builtin_isinf(a); }       \
  inline bool isnan(R a) { return __builtin_isnan(a); }       \
  inline bool signbit(R a) { return __builtin_signbit(a); }   \
  inline R abs(R a) { return fabs(a); }
SIMT_CLASSIFY(float)
SIMT_CLASSIFY(double)

inline float nanf(const char*) { return __builtin_nanf(""); }
inline double nan(const char*) { return __builtin_nan(""); }
inline int abs(int a) { return a < 0 ? -a : a; }
inline long long abs(long long a) { return a < 0 ? -a : a; }
inline long long llabs(long long a) { return abs(a); }

// Like fmin and fmax, CUDA's min and max pass over a NaN. Spelled out, they need no call into libm.
#define SIMT_MIN_MAX(A, B)                                            \
  inline auto min(A a, B b) { return a < b || b != b ? a : b; }       \
  inline auto max(A a, B b) { return a > b || b != b ? a : b; }
#define SIMT_MIN_MAX_MIXED(A, B) SIMT_MIN_MAX(A, A) SIMT_MIN_MAX(A, B) SIMT_MIN_MAX(B, A) SIMT_MIN_MAX(B, B)
SIMT_MIN_MAX_MIXED(int, unsigned)
SIMT_MIN_MAX_MIXED(long, unsigned long)
SIMT_MIN_MAX_MIXED(long long, unsigned long long)
SIMT_MIN_MAX_MIXED(float, double)

inline float __expf(float a) { return expf(a); }
inline float __logf(float a) { return logf(a); }
inline float __log2f(float a) { return log2f(a); }
inline float __powf(float a, float b) { return exp2f(b * log2f(a)); }
inline float __sinf(float a) { return sinf(a); }
inline float __cosf(float a) { return cosf(a); }
inline void __sincosf(float a, float* sine, float* cosine) { sincosf(a, sine, cosine); }
// Through the reciprocal, as in the hardware: a divisor above 2^126 gives zero.
inline float __fdividef(float a, float b) { return a * (1 / b); }
inline float __frcp_rn(float a) { return 1 / a; }
inline double __drcp_rn(double a) { return 1 / a; }
inline float __fsqrt_rn(float a) { return sqrtf(a); }
inline float __frsqrt_rn(float a) { return rsqrt(double(a)); }
inline float __saturatef(float a) { return min(max(a, 0.0f), 1.0f); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

#define SIMT_ROUNDED(name, operation)                                      \
  inline float __f##name##_rn(float a, float b) { return a operation b; } \
  inline double __d##name##_rn(double a, double b) { return a operation b; }
SIMT_ROUNDED(add, +) SIMT_ROUNDED(sub, -) SIMT_ROUNDED(mul, *) SIMT_ROUNDED(div, /)

inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(long long a) { return __builtin_ffsll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

inline unsigned __brev(unsigned a) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; bit++) reversed |= (a >> bit & 1) << (31 - bit);
  return reversed;
}

#define SIMT_REINTERPRET(name, To, From) \
  inline To name(From a) { return __builtin_bit_cast(To, a); }
SIMT_REINTERPRET(__int_as_float, float, int)
SIMT_REINTERPRET(__uint_as_float, float, unsigned)
SIMT_REINTERPRET(__float_as_int, int, float)
SIMT_REINTERPRET(__float_as_uint, unsigned, float)
SIMT_REINTERPRET(__longlong_as_double, double, long long)
SIMT_REINTERPRET(__double_as_longlong, long long, double)
