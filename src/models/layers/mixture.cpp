#include "models/layers/mixture.hpp"

#include <fmt/core.h>

#include <vector>

#include "formats/fused_experts.hpp"
#include "ir/ops/experts.hpp"

namespace pestle::models {

Mixture::Mixture(const Transformer& model, std::string_view count_key, std::int64_t usual_count,
                 const ir::Routing& routing)
    : count_(model.config.get(count_key, usual_count)), routing_(routing), activation_(model.activation) {
  const Config& config = model.config;
  if (count_ < 0 || count_ > max_experts)
    config.reject(count_key, fmt::format("must be from 0 to {}, not {}", max_experts, count_));
  routing_.chosen = count_ == 0 ? 0 : config.size("num_experts_per_tok", routing.chosen);
  if (routing_.chosen > count_) {
    config.reject("num_experts_per_tok",
                  fmt::format("is {}, but there are only {} experts", routing_.chosen, count_));
  }
}

Value Mixture::route(const Value& x, const Weights& router, bool has_bias) const {
  return ir::route(dense(x, router, count_, has_bias), routing_);
}

Value Mixture::route(const Value& x, const Weights& router, const Value& factors) const {
  ir::Routing routing = routing_;
  routing.has_factors = true;
  return ir::route(dense(x, router, count_, no_bias), factors, routing);
}

Value Mixture::route_by_sigmoid(const Value& x, const Weights& router, const Value& bias) const {
  const Value shares = activate(Activation::sigmoid, dense(x, router, count_, no_bias));
  return ir::route(bias ? shares + bias : shares, shares, routing_);
}

Value Mixture::operator()(const Value& x, const Value& routes, const Weights& w, std::int64_t inner) const {
  const std::int64_t width = x->shape.columns;
  std::vector<ir::Expert> networks;
  for (int index = 0; index < count_; ++index) {
    const Weights expert = w[index];
    networks.push_back({expert["gate_proj"].matrix("weight", inner, width),
                        expert["up_proj"].matrix("weight", inner, width),
                        expert["down_proj"].matrix("weight", width, inner)});
  }
  return experts(x, routes, networks, {activation_});
}

}  // namespace pestle::models
