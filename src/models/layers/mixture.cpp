#include "models/layers/mixture.hpp"

#include <fmt/core.h>

#include <vector>

#include "formats/fused_experts.hpp"

namespace pestle::models {

ir::ExpertOptions read_experts(const Transformer& model, std::string_view count_key,
                               ir::ExpertOptions usual) {
  const Config& config = model.config;
  ir::ExpertOptions options = usual;
  options.experts = config.get(count_key, usual.experts);
  options.chosen = options.experts == 0 ? 0 : config.size("num_experts_per_tok", usual.chosen);
  options.activation = model.activation;
  if (options.experts < 0 || options.experts > max_experts)
    config.reject(count_key, fmt::format("must be from 0 to {}, not {}", max_experts, options.experts));
  if (options.chosen > options.experts) {
    config.reject("num_experts_per_tok",
                  fmt::format("is {}, but there are only {} experts", options.chosen, options.experts));
  }
  return options;
}

Value mixture(const Value& x, const Weights& router, const Weights& networks, std::int64_t inner,
              const ir::ExpertOptions& options) {
  const std::int64_t width = x->shape.columns;
  const Value scores = dense(x, router, options.experts, no_bias);
  std::vector<ir::Expert> matrices;
  for (int index = 0; index < options.experts; ++index) {
    const Weights expert = networks[index];
    matrices.push_back({expert["gate_proj"].matrix("weight", inner, width),
                        expert["up_proj"].matrix("weight", inner, width),
                        expert["down_proj"].matrix("weight", width, inner)});
  }
  return experts(x, scores, matrices, options);
}

}  // namespace pestle::models
