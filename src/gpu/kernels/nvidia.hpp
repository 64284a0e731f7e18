// The primitives of simt.hpp in PTX.
#pragma once

#include "gpu/kernels/units.hpp"

#define PESTLE_DEVICE __attribute__((device)) __attribute__((always_inline)) inline
#if defined(__NVCC__) || defined(__CUDACC_RTC__)
#define PESTLE_ENTRY __attribute__((global))
#else
#define PESTLE_ENTRY __attribute__((global, flatten))
#endif
// With no least number of blocks, the assembler spills a few registers for the sake of one more block.
#define PESTLE_KERNEL(name, threads, Arguments)                                                       \
  extern "C" PESTLE_ENTRY __attribute__((launch_bounds(threads, (threads) > 512 ? 1 : 2))) void name( \
      const Arguments a)

namespace pestle::gpu {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
inline constexpr MatrixUnit matrix_unit = MatrixUnit::mma;
#else
inline constexpr MatrixUnit matrix_unit = MatrixUnit::none;
#endif

#if defined(__NVCC__) || defined(__CUDACC_RTC__)
PESTLE_DEVICE int thread_index() { return threadIdx.x; }
PESTLE_DEVICE int block_x() { return blockIdx.x; }
PESTLE_DEVICE int block_y() { return blockIdx.y; }
PESTLE_DEVICE int block_z() { return blockIdx.z; }
PESTLE_DEVICE int blocks_x(int /*threads*/) { return gridDim.x; }
PESTLE_DEVICE float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
PESTLE_DEVICE float square_root(float x) { return __fsqrt_rn(x); }
#else
PESTLE_DEVICE int thread_index() { return __nvvm_read_ptx_sreg_tid_x(); }
PESTLE_DEVICE int block_x() { return __nvvm_read_ptx_sreg_ctaid_x(); }
PESTLE_DEVICE int block_y() { return __nvvm_read_ptx_sreg_ctaid_y(); }
PESTLE_DEVICE int block_z() { return __nvvm_read_ptx_sreg_ctaid_z(); }
PESTLE_DEVICE int blocks_x(int /*threads*/) { return __nvvm_read_ptx_sreg_nctaid_x(); }
PESTLE_DEVICE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
PESTLE_DEVICE float square_root(float x) { return __nvvm_sqrt_rn_f(x); }
#endif

PESTLE_DEVICE void barrier() { __syncthreads(); }
PESTLE_DEVICE void wave_barrier() { asm volatile("bar.warp.sync -1;" ::: "memory"); }

PESTLE_DEVICE Word shuffle(Word value, int from_lane) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(from_lane));
  return value;
}

template <class Layout>
PESTLE_DEVICE Layout& shared_memory() {
  __attribute__((shared)) static Layout storage;
  return storage;
}

template <class T>
PESTLE_DEVICE T* checked(T* address) {
  return address;
}
PESTLE_DEVICE int checked(int index, int /*count*/) { return index; }

PESTLE_DEVICE float quick_exp2(float x) {
  asm("ex2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

PESTLE_DEVICE HalfBits to_half(float x) {
  HalfBits bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

PESTLE_DEVICE float from_half(HalfBits bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

PESTLE_DEVICE Word subtract_halves(Word a, Word b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

PESTLE_DEVICE void matrix_instruction(const Word (&a)[4], const Word (&b)[2], float (&c)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace pestle::gpu
