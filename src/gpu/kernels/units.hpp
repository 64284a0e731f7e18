// What the host and the kernels must agree on for each kind of GPU.
//
// This folder is C++17 with no standard library, which is what clang, NVRTC and hipRTC all take without a
// toolkit's headers.
#pragma once

namespace pestle::gpu {

using Index = long long;
using Word = unsigned;
using LongWord = unsigned long long;
using HalfBits = unsigned short;
using Byte = unsigned char;

/// The instruction that multiplies tiles of 16-bit values.
enum class MatrixUnit : Byte {
  mma,   ///< NVIDIA's, from sm_80.
  mfma,  ///< AMD's CDNA.
  wmma,  ///< AMD's RDNA 3.
  none,  ///< Any other GPU with waves of 32, which gets shuffles and FMAs.
};

struct Geometry {
  int wave_size;
  /// As many as the registers allow. RDNA holds every operand twice in a wave.
  int gemm_rows;
};

/// By `MatrixUnit`.
inline constexpr Geometry geometries[] = {{32, 48}, {64, 64}, {32, 32}, {32, 32}};

/// Of every kernel that does not say otherwise.
inline constexpr int block_threads = 256;

}  // namespace pestle::gpu
