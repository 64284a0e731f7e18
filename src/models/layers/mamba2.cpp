#include "models/layers/mamba2.hpp"

#include <fmt/core.h>

#include <cmath>
#include <vector>

#include "ir/layout.hpp"
#include "ir/ops/recurrence.hpp"
#include "models/layers/projections.hpp"
#include "models/layers/recurrent_parts.hpp"

namespace pestle::models {
namespace {

/// A constant with a column for each head, as one with `head_size` columns for each.
Value spread_over_heads(const Value& x, std::int64_t head_size) {
  const std::int64_t heads = x->shape.columns;
  return reshape(rearrange(x, {.sizes = {heads, head_size}, .strides = {1, 0}}), heads * head_size);
}

}  // namespace

Mamba2::Mamba2(const Transformer& model)
    : inner_(model.config.size("mamba_expand", 2) * model.width),
      heads_(model.config.size("mamba_n_heads", 128)),
      groups_(model.config.size("mamba_n_groups", 1)),
      key_size_(checked_state_side(model.config, "mamba_d_state", model.config.size("mamba_d_state", 256))),
      taps_(read_taps(model.config, "mamba_d_conv", 4)),
      convolution_bias_(model.config.get<bool>("mamba_conv_bias", true)),
      projection_bias_(model.config.get<bool>("mamba_proj_bias", false)),
      activation_(model.activation),
      epsilon_(model.epsilon) {
  const Config& config = model.config;
  if (inner_ % heads_ != 0) config.reject("mamba_n_heads", "must divide mamba_expand * hidden_size");
  if (heads_ % groups_ != 0) config.reject("mamba_n_groups", "must divide mamba_n_heads");
  const std::int64_t head_size = checked_state_side(config, "mamba_d_head", inner_ / heads_);
  if (!config.says("mamba_d_head", "auto") && config.size("mamba_d_head", head_size) != head_size) {
    config.reject("mamba_d_head",
                  fmt::format("must be mamba_expand * hidden_size / mamba_n_heads, which is {}", head_size));
  }
  const auto limits = config.get<std::vector<double>>("time_step_limit", {0, HUGE_VAL});
  if (limits.size() != 2 || !(limits[0] <= limits[1]) || limits[1] < 0 ||
      std::isinf(static_cast<float>(limits[0])))
    config.reject("time_step_limit",
                  "must be a finite least step, and a most that is below neither it nor 0");
  least_step_ = static_cast<float>(limits[0]);
  most_step_ = static_cast<float>(limits[1]);
}

Value Mamba2::limited(Value steps) const {
  if (least_step_ > 0) steps = make(ir::Op::maximum, {steps, ir::scalar(least_step_)});
  return std::isinf(most_step_) ? steps : make(ir::Op::minimum, {steps, ir::scalar(most_step_)});
}

Value Mamba2::norm(const Value& x, const Weights& w) const {
  if (groups_ == 1) return rms_norm(x, w, epsilon_);
  return unit_heads(x, inner_ / groups_, epsilon_) * w.vector("weight", inner_);
}

Value Mamba2::operator()(const Value& x, const Weights& w, int layer) const {
  const std::int64_t key_columns = groups_ * key_size_;
  const std::int64_t channels = inner_ + 2 * key_columns;
  const Value projected = dense(x, w["in_proj"], inner_ + channels + heads_, projection_bias_);
  const auto [gate, unmixed, durations] = split_columns(projected, inner_, channels, heads_);
  const Value mixed = convolve(unmixed, w["conv1d"], taps_, convolution_bias_, {layer, activation_});
  // The paper calls them x, B and C.
  const auto [values, keys, queries] = split_columns(mixed, inner_, key_columns, key_columns);
  const Value steps = limited(time_steps(durations, w));
  const Value recalled = ir::recurrence(
      {.queries = queries, .keys = keys, .values = values, .decays = decays_over(steps, w), .rates = steps},
      {.layer = layer, .key_size = key_size_});
  const Value result = recalled + values * spread_over_heads(w.vector("D", heads_), inner_ / heads_);
  return dense(norm(result * activate(Activation::silu, gate), w["norm"]), w["out_proj"], x->shape.columns,
               projection_bias_);
}

}  // namespace pestle::models
