// CUDA's words for a C++ compiler, so that the headers in kernels/ compile for the CPU as they are.
// Builtins stand in for <math.h>, which would add a fifth of a second to every build.

#define __device__ __attribute__((always_inline))

#define UNARY(name)                                            \
  inline float name(float a) { return __builtin_##name##f(a); } \
  inline double name(double a) { return __builtin_##name(a); }
UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(exp) UNARY(log) UNARY(log1p)
#undef UNARY

#define ORDERED(T)                                 \
  inline T min(T a, T b) { return a < b ? a : b; } \
  inline T max(T a, T b) { return a > b ? a : b; }
ORDERED(int) ORDERED(long long) ORDERED(float) ORDERED(double)
#undef ORDERED

inline float rsqrt(float a) { return 1 / sqrt(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline bool isfinite(float a) { return __builtin_isfinite(a); }
inline bool isfinite(double a) { return __builtin_isfinite(a); }
inline float __expf(float a) { return exp(a); }
inline float __logf(float a) { return log(a); }
inline float __fdividef(float a, float b) { return a / b; }
