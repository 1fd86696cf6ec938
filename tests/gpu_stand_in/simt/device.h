// CUDA's keywords and intrinsics, for g++. It is included ahead of a kernel's source.
//
// Like NVRTC, it brings in no standard header, and so a kernel builds in a fraction of a second.
#pragma once

#include "interface.h"
#include "maths.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
// g++ may take this as leave to keep a value across a barrier.
#define __restrict__
// Blocks run one after another, so they can take turns with one variable.
#define __shared__ static

#define threadIdx (simt::thread_index())
#define blockIdx (simt::block_index())
#define blockDim (simt::block_shape())
#define gridDim (simt::grid_shape())
constexpr int warpSize = 32;
using size_t = simt::Size;

extern "C" int printf(const char*, ...);

#define __syncthreads() ((void)simt::barrier(false, __LINE__))
#define __syncthreads_count(predicate) simt::barrier(bool(predicate), __LINE__)
#define __syncthreads_or(predicate) int(simt::barrier(bool(predicate), __LINE__) != 0)
#define __syncthreads_and(predicate) int(simt::barrier(!(predicate), __LINE__) == 0)

inline void __syncwarp(unsigned mask = ~0u) { simt::collective(simt::Collective::SYNC, mask, 0, 0); }

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return simt::collective(simt::Collective::VOTE, mask, predicate != 0, 0);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

namespace simt {

template <class T>
T shuffle(unsigned mask, T value, int source) {
  static_assert(sizeof(T) <= sizeof(Bits) && !__is_class(T), "CUDA shuffles only plain numbers");
  union {
    Bits bits;
    T number;
  } parcel{};
  parcel.number = value;
  parcel.bits = collective(Collective::SHUFFLE, mask, parcel.bits, source);
  return parcel.number;
}

template <class T>
struct Identity {
  using Type = T;
};

// Keeps an argument out of template deduction, so that it converts as it would for CUDA's overloads.
template <class T>
using Converted = typename Identity<T>::Type;

}  // namespace simt

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return simt::shuffle(mask, value, (simt::lane() & -width) | (source & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  const int lane = simt::lane(), source = lane ^ flipped;
  return simt::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = 32) {
  const int lane = simt::lane();
  return simt::shuffle(mask, value, lane % width + distance < width ? lane + distance : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = 32) {
  const int lane = simt::lane();
  return simt::shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}

template <class T>
T __ldg(const T* address) { return *address; }

// Threads switch only at barriers and collectives, so plain code is atomic. It is hidden from the
// sanitizer, which would report it as an ordinary read and write.
#define SIMT_UNCHECKED __attribute__((no_sanitize("thread", "undefined"), noinline))
#define SIMT_ATOMIC(name, updated)                                \
  template <class T>                                              \
  SIMT_UNCHECKED T name(T* address, simt::Converted<T> value) {   \
    simt::check_atomic(address, sizeof(T));                       \
    const T old = *address;                                       \
    *address = updated;                                           \
    return old;                                                   \
  }
SIMT_ATOMIC(atomicAdd, old + value)
SIMT_ATOMIC(atomicSub, old - value)
SIMT_ATOMIC(atomicMax, old > value ? old : value)
SIMT_ATOMIC(atomicMin, old < value ? old : value)
SIMT_ATOMIC(atomicAnd, old & value)
SIMT_ATOMIC(atomicOr, old | value)
SIMT_ATOMIC(atomicXor, old ^ value)
SIMT_ATOMIC(atomicExch, value)

template <class T>
SIMT_UNCHECKED T atomicCAS(T* address, simt::Converted<T> expected, simt::Converted<T> value) {
  simt::check_atomic(address, sizeof(T));
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

// The rest lets Python learn a kernel's signature and call it.
namespace simt {

struct Parameter {
  char kind;  // as in a NumPy dtype; any struct counts as complex
  unsigned char bytes;
  bool pointer, writable;
};

template <class T>
constexpr char kind_of() {
  if constexpr (__is_class(T)) return 'c';
  else if constexpr (__is_enum(T)) return kind_of<__underlying_type(T)>();
  else if constexpr (__is_same(T, bool)) return 'b';
  else if constexpr (T(0.5) != T(0)) return 'f';
  else return T(-1) < T(0) ? 'i' : 'u';
}

template <class T>
constexpr Parameter parameter{kind_of<T>(), sizeof(T), false, false};
template <class T>
constexpr Parameter parameter<T*>{kind_of<T>(), sizeof(T), true, true};
template <class T>
constexpr Parameter parameter<const T*>{kind_of<T>(), sizeof(T), true, false};

template <class... Types>
SIMT_UNCHECKED int describe(void (*)(Types...), Parameter* parameters) {
  ((*parameters++ = parameter<Types>), ...);
  return sizeof...(Types);
}

template <int... INDEX>
struct Slots {
  template <class... Types>
  static void call(void (*kernel)(Types...), const char* arguments) {
    kernel(*reinterpret_cast<const Types*>(arguments + INDEX * ARGUMENT_BYTES)...);
  }
};

template <class... Types>
void call(void (*kernel)(Types...), const char* arguments) {
  Slots<__integer_pack(int(sizeof...(Types)))...>::call(kernel, arguments);
}

}  // namespace simt

#define SIMT_EXPORT(...)                                                                  \
  extern "C" [[gnu::externally_visible]] void simt_entry(const char* arguments) {         \
    simt::call(&__VA_ARGS__, arguments);                                                  \
  }                                                                                       \
  extern "C" [[gnu::externally_visible]] int simt_describe(simt::Parameter* parameters) { \
    return simt::describe(&__VA_ARGS__, parameters);                                      \
  }
