// Mixtures of experts, in place of a feed-forward network.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/ops/experts.hpp"
#include "models/layers/transformer.hpp"

namespace pestle::models {

/// `usual` with the counts at `count_key` and `num_experts_per_tok`, and the model's activation. There may be
/// no experts.
ir::ExpertOptions read_experts(const Transformer& model, std::string_view count_key, ir::ExpertOptions usual);

/// `router` scores the numbered modules of `networks`, each of which is `inner` wide.
Value mixture(const Value& x, const Weights& router, const Weights& networks, std::int64_t inner,
              const ir::ExpertOptions& options);

}  // namespace pestle::models
