#include "models/layers/recurrent_parts.hpp"

#include <fmt/core.h>

#include "ir/ops/recurrence.hpp"

namespace pestle::models {
namespace {

/// log(1 + exp(x)). A slow head's x is far below 0, where adding 1 rounds most of exp(x) away, so what was
/// lost is added back.
Value softplus(const Value& x) {
  const Value small = make(ir::Op::exp, {ir::scalar(0) - make(ir::Op::abs, {x})});
  const Value sum = small + ir::scalar(1);
  const Value lost = small - (sum - ir::scalar(1));
  return make(ir::Op::maximum, {x, ir::scalar(0)}) + (make(ir::Op::log, {sum}) + lost / sum);
}

}  // namespace

std::int64_t read_taps(const Config& config, std::string_view key, std::int64_t fallback) {
  const std::int64_t taps = config.size(key, fallback);
  if (taps > ir::max_taps) config.reject(key, fmt::format("is {}, over the limit of {}", taps, ir::max_taps));
  return taps;
}

std::int64_t checked_state_side(const Config& config, std::string_view key, std::int64_t size) {
  if (size > ir::max_state_size)
    config.reject(key, fmt::format("comes to {}, over the limit of {}", size, ir::max_state_size));
  return size;
}

Value convolve(const Value& x, const Weights& w, std::int64_t taps, bool has_bias,
               const ir::ConvolutionOptions& options) {
  const std::int64_t columns = x->shape.columns;
  return causal_convolution(x, transpose(w.filters("weight", columns, taps)),
                            has_bias ? w.vector("bias", columns) : nullptr, options);
}

Value time_steps(const Value& x, const Weights& w) {
  return softplus(x + w.vector("dt_bias", x->shape.columns));
}

Value decays_over(const Value& steps, const Weights& w) {
  const Value speeds = make(ir::Op::exp, {w.vector("A_log", steps->shape.columns)});
  return make(ir::Op::exp, {steps * (ir::scalar(0) - speeds)});
}

}  // namespace pestle::models
