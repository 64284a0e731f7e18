#pragma once

#include <cstdint>

#include "base/integers.hpp"
#include "ir/op.hpp"

namespace pestle::ir {

/// Takes a value as [outer][length][inner], and makes one of every `block` along the middle. The last block
/// may be short.
struct Reduction {
  Op combine = Op::add;  ///< Or `maximum`.
  std::int64_t length = 1;
  std::int64_t inner = 1;
  std::int64_t block = 1;

  std::int64_t blocks() const { return ceil_div(length, block); }
  bool operator==(const Reduction&) const = default;
};

}  // namespace pestle::ir
