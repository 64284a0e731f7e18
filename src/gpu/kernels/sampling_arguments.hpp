#pragma once

#include "gpu/kernels/memory.hpp"

namespace pestle::gpu {

/// As `device::Draw`.
struct Draw {
  int row;
  int top_k;
  float temperature;
  float top_p;
  double least_lead;
  LongWord noise_key;
};

inline constexpr int sampling_threads = 1024;

struct SamplingArguments {
  Rows<const float> logits;
  Global<const Draw> draws;
  Global<int> tokens;
  int vocabulary;
};

}  // namespace pestle::gpu
