"""The emulator computes what a GPU does, and catches planted bugs."""

import platform

import numpy as np
import pytest

pytest.importorskip("cupy")

from tests.gpu_stand_in.build import CompileException
from tests.gpu_stand_in.kernel import KernelError

ROW_SUM = """
enum Bug { NONE, NO_BARRIER, OVERRUN, UNINITIALISED, SHARED_OVERRUN, BARRIER_IN_BRANCH, ONE_OUTPUT,
           TWO_BARRIERS, OVERFLOW, WRITES_INPUT, MISALIGNED };

template <Bug BUG>
__global__ void __launch_bounds__(64) row_sum(const float* __restrict__ x, float* sums, int n) {
  __shared__ float partial[64];
  const int t = threadIdx.x;
  float sum = 0;
  for (int i = t; i < n + (BUG == OVERRUN); i += 64) sum += x[blockIdx.x * n + i];
  if (BUG != UNINITIALISED || t < 60) partial[t + (BUG == SHARED_OVERRUN)] = sum;
  __syncthreads();
  for (int half = 32; half; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    if (BUG != NO_BARRIER && (BUG != BARRIER_IN_BRANCH || t < half)) __syncthreads();
  }
  if (t == 0) sums[BUG == ONE_OUTPUT ? 0 : blockIdx.x] = partial[0];
  if (BUG == TWO_BARRIERS) {
    if (t % 2) __syncthreads();
    else __syncthreads();
  }
  if (BUG == OVERFLOW) sums[0] = n * 100000000;
  if (BUG == WRITES_INPUT) const_cast<float*>(x)[0] = 0;
  if (BUG == MISALIGNED) sums[0] = *reinterpret_cast<const double*>(x + 1);
}
"""


def kernel(cupy, code, name):
    return cupy.RawModule(code=code, options=("--std=c++17",), name_expressions=[name]).get_function(name)


def run(cupy, body, threads=32, columns=1, dtype=np.int32, shared_mem=0):
    """Launch one block of `body`, in which thread `t` fills its `row`, and return the rows."""
    c_type = {np.int32: "int", np.float32: "float", np.float64: "double"}[dtype]
    code = f"""__global__ void body({c_type}* out) {{
      const int t = threadIdx.x;
      {c_type}* row = out + t * {columns};
      {body}
    }}"""
    out = cupy.zeros((threads, columns), dtype)
    kernel(cupy, code, "body")((1,), (threads,), (out,), shared_mem=shared_mem)
    return out.get()


def row_sums(cupy, bug="NONE", threads=64):
    x = cupy.arange(400, dtype=np.float32).reshape(4, 100)
    sums = cupy.empty(4, np.float32)
    kernel(cupy, ROW_SUM, f"row_sum<{bug}>")((4,), (threads,), (x, sums, np.int32(100)))
    return sums.get().tolist()


# Tests that take only `cuda` also run on a real GPU, which holds the emulator to it.


def test_block_reduction(cuda):
    assert row_sums(cuda) == [4950, 14950, 24950, 34950]


def test_shuffles_and_votes(cuda):
    body = """
      row[0] = __shfl_xor_sync(~0u, t, 5);
      row[1] = __shfl_down_sync(~0u, t, 3, 16);
      row[2] = __shfl_up_sync(~0u, t, 2);
      row[3] = __shfl_sync(~0u, t, 7);
      row[4] = __ballot_sync(~0u, t % 32 < 3);
      row[5] = __any_sync(~0u, t == 40);
      row[6] = __all_sync(~0u, t != 40);
      row[7] = __syncthreads_or(t == 40) != 0;
      row[8] = __syncthreads_count(t % 4 == 0);"""
    t = np.arange(64)
    shuffled = [t ^ 5, np.where(t % 16 < 13, t + 3, t), np.where(t % 32 >= 2, t - 2, t), t // 32 * 32 + 7]
    expected = np.broadcast_arrays(*shuffled, 0b111, t >= 32, t < 32, 1, 16)
    np.testing.assert_array_equal(run(cuda, body, 64, 9).T, expected)


def test_interleaved_teams_diverge(cuda):
    body = """
      extern __shared__ __align__(16) unsigned char shared[];
      int* values = reinterpret_cast<int*>(shared);
      const int team = t % 4;
      const unsigned mask = 0x11111111u << team;
      int value = t;
      for (int round = 0; round < team; round++) {
        values[t] = value;
        __syncwarp(mask);
        value = values[(t + 4) % 32];
        __syncwarp(mask);
      }
      if (team == 1) return;
      row[0] = value + 100 * __shfl_xor_sync(mask, t, 4);"""
    t = np.arange(32)
    expected = np.where(t % 4 == 1, 0, (t + 4 * (t % 4)) % 32 + 100 * (t ^ 4))
    np.testing.assert_array_equal(run(cuda, body, shared_mem=128)[:, 0], expected)


def test_atomics(cuda):
    body = """
      atomicAdd(out, t);
      atomicMax(out + 1, t);
      atomicMin(out + 2, -t);
      atomicOr(out + 3, 1 << t % 4);
      atomicExch(out + 4, 7);
      if (atomicCAS(out + 5, 0, 9) == 0) atomicAdd(out + 6, 1);"""
    assert run(cuda, body, 64)[:7, 0].tolist() == [2016, 63, -63, 15, 7, 9, 1]


def test_integer_intrinsics(cuda):
    body = """
      const int results[] = {__popc(0xf0f), __ffs(8), __clz(1), __clz(0), int(__brev(0xc0000000u)),
        int(__umulhi(1u << 31, 6)), int(__umul64hi(1ull << 63, 10)), __float_as_int(1.0f), min(-2, 3)};
      for (int i = 0; i < 9; i++) row[i] = results[i];"""
    assert run(cuda, body, 1, 9)[0].tolist() == [8, 4, 31, 32, 3, 3, 5, 0x3F800000, -2]


def test_maths(cuda):
    body = """
      const double a = t / 4.0 - 4;
      sincospi(a, row, row + 1);
      row[2] = rsqrt(a + 5);
      row[3] = __logf(__expf(a));
      row[4] = max(sqrt(a), 1.0) + min(1.0, sqrt(a));
      row[5] = isfinite(__fdividef(1, a));
      static_assert(sizeof(exp(1.0f)) == 4 && sizeof(max(1.0f, 1.0)) == 8);"""
    a = np.arange(32) / 4 - 4
    passing_nan = np.where(a < 0, 2, 1 + np.sqrt(abs(a)))
    expected = [np.sin(np.pi * a), np.cos(np.pi * a), (a + 5) ** -0.5, a, passing_nan, a != 0]
    np.testing.assert_allclose(run(cuda, body, 32, 6, np.float64).T, expected, atol=1e-5)


def test_neighbouring_bytes_do_not_race(cuda):
    body = """
      __shared__ unsigned char flags[32];
      flags[t] = t;
      __syncwarp();
      row[0] = flags[31 - t];"""
    assert run(cuda, body)[:, 0].tolist() == list(range(31, -1, -1))


def test_structs_null_pointers_and_three_dimensions(cuda):
    code = """
      struct alignas(16) Pair { double re, im; };
      __global__ void fill(Pair* out, const float* absent, Pair value) {
        const int block = blockIdx.y * gridDim.x + blockIdx.x;
        const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out[block * 24 + thread] = {value.re * block, absent ? *absent : value.im * thread};
      }"""
    out = cuda.empty((6, 24), complex)
    kernel(cuda, code, "fill")((2, 3), (2, 3, 4), (out, np.uintp(0), 2 + 3j))
    np.testing.assert_array_equal(out.get(), 2 * np.arange(6)[:, None] + 3j * np.arange(24))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator flushes denormals only on x86-64")
def test_denormals_flush_only_during_a_launch(cuda):
    assert run(cuda, "row[0] = (t + 1e-30f) * 1e-10f;", 1, dtype=np.float32) == 0
    assert np.float32(1e-30) * np.float32(1e-10) > 0


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("bug", "report"),
    [
        ("NO_BARRIER", "race with another thread"),
        ("OVERRUN", r"out-of-bounds access in block \(3, 0, 0\), thread 36\n.*sum \+= x"),
        ("UNINITIALISED", "uninitialised shared memory"),
        ("SHARED_OVERRUN", "outside a fixed-size array"),
        ("BARRIER_IN_BRANCH", "barrier not reached by every thread"),
        ("ONE_OUTPUT", "race with another thread's write"),
        ("TWO_BARRIERS", "different barriers"),
        ("OVERFLOW", "signed overflow"),
        ("WRITES_INPUT", "write to constant memory"),
        ("MISALIGNED", "misaligned"),
    ],
)
def test_planted_bug_is_caught(cuda, emulator, bug, report, reverse):
    emulator.reverse = reverse
    with pytest.raises(KernelError, match=report):
        row_sums(cuda, bug)
    assert row_sums(cuda) == [4950, 14950, 24950, 34950]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("row[0] = t; row[1] = out[2 * (t ^ 1)];", "race"),
        ("row[0] = t; __shfl_sync(~0u, t, 0); row[1] = out[2 * (t ^ 1)];", "race"),
        ("row[0] = t; __syncwarp(0x55555555u << t % 2); row[1] = out[2 * (t ^ 1)];", "race"),
        (
            "row[1] = out[0]; __shfl_sync(~0u, t, 0); if (t == 0) out[0] = 1;",
            "race with another thread's read",
        ),
        ("atomicAdd(out, 1); __shfl_sync(~0u, t, 0); if (t == 31) row[1] = out[0];", "thread's atomic"),
        ("if (t) reinterpret_cast<char*>(out)[t] = 1; else row[0] = 1;", "race"),
        ("if (t < 16) __syncwarp(); __syncthreads();", "deadlock"),
        ("__syncwarp(0xffff);", "not in the mask"),
        ("if (t < 16) row[0] = __shfl_xor_sync(0xffff, t, 16);", "inactive lane"),
        ("extern __shared__ int values[]; values[t] = t;", "out-of-bounds"),
        ("row[0] = 1 / t;", "division by zero"),
        ("row[0] = 1u << (t + 1);", "shift"),
    ],
)
def test_planted_bug_within_a_warp_is_caught(cuda, emulator, body, report, reverse):
    emulator.reverse = reverse
    with pytest.raises(KernelError, match=report):
        run(cuda, body, columns=2, shared_mem=124)


def test_a_block_does_not_inherit_shared_memory(cuda, emulator):
    code = """__global__ void stale(int* out) {
      __shared__ int value;
      if (blockIdx.x == 0) value = 1;
      __syncthreads();
      out[blockIdx.x] = value;
    }"""
    with pytest.raises(KernelError, match=r"uninitialised shared memory in block \(1,"):
        kernel(cuda, code, "stale")((2,), (1,), (cuda.empty(2, np.int32),))


def test_wrong_arguments_are_refused(cuda, emulator):
    row_sum = kernel(cuda, ROW_SUM, "row_sum<NONE>")
    x, sums, n = cuda.ones((4, 100), np.float32), cuda.empty(4, np.float32), np.int32(100)
    for args in [(x, sums), (x, sums, 100), (x.get(), sums, n), (x.astype(float), sums, n), (x.T, sums, n)]:
        with pytest.raises(TypeError, match="argument"):
            row_sum((4,), (64,), args)


@pytest.mark.parametrize(("threads", "report"), [(0, "invalid"), (1025, "invalid"), (96, "launch_bounds")])
def test_wrong_block_size_is_refused(cuda, emulator, threads, report):
    with pytest.raises(KernelError, match=report):
        row_sums(cuda, threads=threads)


def test_static_and_dynamic_shared_memory_count_together(cuda, emulator):
    emulator.shared_memory_limit = 64 * 1024
    row_sum = kernel(cuda, ROW_SUM, "row_sum<NONE>")
    args = (cuda.ones(100, np.float32), cuda.empty(1, np.float32), np.int32(100))
    with pytest.raises(KernelError, match="max_dynamic_shared_size_bytes"):
        row_sum((1,), (64,), args, shared_mem=48 * 1024)
    with pytest.raises(KernelError, match="256 static"):
        row_sum.max_dynamic_shared_size_bytes = 64 * 1024
    row_sum.max_dynamic_shared_size_bytes = 63 * 1024
    row_sum((1,), (64,), args, shared_mem=63 * 1024)
    assert emulator.launched == ["row_sum<NONE>"]
    assert emulator.launches[0].shared_bytes == 63 * 1024


def test_compiler_errors_are_reported(cuda, emulator):
    with pytest.raises(CompileException, match="undeclared_name"):
        run(cuda, "row[0] = undeclared_name;")
