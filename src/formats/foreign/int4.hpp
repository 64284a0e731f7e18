// Codes of 4 bits, eight to a 32-bit word. A weight is its code less its group's zero, times its group's
// scale.
#pragma once

#include "formats/checkpoint.hpp"

namespace pestle::foreign {

enum class Int4Layout : std::uint8_t { none, gptq, awq, compressed_tensors };

struct Int4Settings {
  Int4Layout layout = Int4Layout::none;
  std::int64_t group = 0;     ///< A matrix whose scales do not fit this has equal groups of another size.
  bool is_symmetric = false;  ///< Whether every zero is 8.
  bool may_reorder = true;    ///< Whether a list of each input's group is to be read.
  bool stores_zeros_less_one = false;
  bool needs_zeros = false;  ///< Whether a matrix without any is damaged.
};

void join_int4(const Int4Settings& settings, TensorMap& tensors);

}  // namespace pestle::foreign
