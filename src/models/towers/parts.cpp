#include "models/towers/parts.hpp"

#include <cmath>
#include <string>
#include <vector>

#include "base/math.hpp"

namespace pestle::models {

ir::AttentionOptions read_tile_attention(const Config& config, std::string_view heads_key,
                                         std::int64_t fallback, std::int64_t width) {
  const std::int64_t heads = config.size(heads_key, fallback);
  if (width % heads != 0) config.reject(heads_key, "must divide hidden_size");
  const std::int64_t size = width / heads;
  return {.head_size = size, .scale = static_cast<float>(1 / std::sqrt(size)), .causal = false};
}

Value axis_angles(const Value& places, std::int64_t count, const Config& config, double usual_theta) {
  const Config parameters = config.get("rope_parameters", Config::empty());
  const auto kind = parameters.get<std::string>("rope_type", "axial");
  if (kind != "axial" && kind != "default")
    parameters.reject("rope_type", "must be \"axial\" in a vision tower");
  const double theta =
      read_positive(parameters, "rope_theta", read_positive(config, "rope_theta", usual_theta));
  std::vector<float> frequencies(count);
  for (std::int64_t i = 0; i < count; ++i)
    frequencies[i] =
        1 / static_cast<float>(math::pow(theta, static_cast<float>(i) / static_cast<float>(count)));
  return places * ir::constant(std::move(frequencies));
}

Value block_mean(const Value& block, std::int64_t columns) {
  const std::int64_t patches = block->shape.columns / columns;
  Value sum = slice(block, {0, columns});
  for (std::int64_t patch = 1; patch < patches; ++patch)
    sum = sum + slice(block, {patch * columns, (patch + 1) * columns});
  return sum / ir::scalar(static_cast<float>(patches));
}

std::int64_t read_text_width(const Config& config, std::int64_t fallback) {
  return config.get("text_config", Config::empty()).size("hidden_size", fallback);
}

}  // namespace pestle::models
