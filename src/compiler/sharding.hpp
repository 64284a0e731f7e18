// Splitting a model over ranks. Each rank runs the same pass on the same graph, and keeps its own part.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

namespace pestle::compiler {

enum class Split : std::uint8_t { tensor, pipeline };

constexpr std::string_view name_of(Split split) { return split == Split::tensor ? "tensor" : "pipeline"; }

/// One rank's part. Rank 0 gets the model's result; the others' graphs end in a `send`.
struct Shard {
  Split split = Split::tensor;
  int rank = 0;
  int ranks = 1;

  bool is(Split kind) const { return ranks > 1 && split == kind; }
};

/// Every rank takes some of each layer's heads and feed-forward width, and of the vocabulary. The graph has
/// been through the first stage of rules, so that its weights are constants.
ir::Value split_tensors(const ir::Value& result, int rank, int ranks);

/// What a result of `split_tensors` computes itself, before the ranks' results are joined.
const ir::Value& own_part(const ir::Value& result);

/// Each rank's run of layers, of about equal weight. A step starts on the last rank and ends on rank 0. The
/// graph is ready to be lowered, so that no kernel differs from the whole model's.
std::vector<ir::Value> split_layers(const ir::Value& result, int ranks);

}  // namespace pestle::compiler
