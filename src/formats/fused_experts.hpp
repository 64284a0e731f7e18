// transformers saves a layer's experts either one by one, or in two tensors with a matrix for each expert.
#pragma once

#include "formats/checkpoint.hpp"

namespace pestle {

/// In one layer.
inline constexpr std::int64_t max_experts = 4096;

/// Gives the second form the names of the first, such as `experts.7.up_proj.weight`. Nothing is copied.
/// gpt-oss, whose experts have biases, keeps each matrix as inputs x outputs, and they stay so.
void split_fused_experts(TensorMap& tensors);

}  // namespace pestle
