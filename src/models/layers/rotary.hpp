#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/config.hpp"
#include "ir/node.hpp"

namespace pestle::models {

/// How many positions a model has.
struct Reach {
  std::int64_t usual = 0;          ///< The context, unless another is asked for.
  std::int64_t most = usual;       ///< Never fewer than the config states.
  std::int64_t short_context = 0;  ///< If not 0, longer sequences have other frequencies.
};

/// Where a family departs from Llama's keys.
struct RotaryOptions {
  std::optional<Config> parameters;  ///< In place of `rope_scaling` or `rope_parameters`.
  std::string_view theta_key = "rope_theta";
  bool partial = false;                       ///< Whether `partial_rotary_factor` may be below 1.
  std::string_view default_kind = "default";  ///< What the kind "default" stands for.
  bool interleaved = false;                   ///< As `ir::RopeOptions` has it.
  /// If not empty, a picture's rows have a place in time, height and width, as in Qwen3-VL's M-RoPE. This is
  /// the default for `mrope_section`: how many pairs turn with each.
  std::vector<std::int64_t> sections;
};

/// Rotary position embedding, as `rope_theta` with `rope_scaling`, or `rope_parameters`, describes it.
class Rotary {
 public:
  Rotary(const Config& config, std::int64_t head_size, const RotaryOptions& options);

  /// Each head has `first` more columns at its start, which stay as they are.
  ir::Value operator()(const ir::Value& heads, std::int64_t first = 0) const;

  const Reach& reach() const { return reach_; }
  const Config& parameters() const { return parameters_; }
  /// By how much DeepSeek's YaRN multiplies the attention scores.
  double score_gain() const;

 private:
  std::int64_t head_size_;
  bool interleaved_;
  Config parameters_;
  Reach reach_;
  ir::Value cosines_;
  ir::Value sines_;
};

}  // namespace pestle::models
