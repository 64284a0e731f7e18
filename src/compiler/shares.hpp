// Where a value's columns may be cut, and which of them each rank takes.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "ir/node.hpp"

namespace pestle::compiler {

/// Whether any rows or columns of its weights can be taken out.
bool is_plain_product(const ir::Value& node);

/// The heads of attention or of a recurrence, whose neighbours form groups that share their keys.
struct HeadGroups {
  static HeadGroups of(const ir::Value& mixer);

  std::int64_t groups = 0;
  std::int64_t heads = 0;      ///< In each group.
  std::int64_t head_size = 0;  ///< In the result.
  std::int64_t key_size = 0;
};

/// A value's columns may be cut between heads of this size.
struct Grain {
  std::int64_t head_size = 1;
  ir::Value mixer;  ///< The attention or recurrence that they come from, if any.

  bool operator==(const Grain&) const = default;
};

/// Nothing, for a value with columns that cannot be computed without the others.
using Grains = std::unordered_map<ir::Value, std::optional<Grain>>;
Grains find_grains(const ir::Value& result);

/// Whole quantized groups, or else whole panels, unless that would leave the ranks far from even.
Range share_of_width(std::int64_t width, int rank, int ranks);
/// The same, for a value with that grain. It may be empty.
Range share_of(const ir::Value& x, const Grain& grain, int rank, int ranks);

}  // namespace pestle::compiler
