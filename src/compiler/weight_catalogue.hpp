// The matrices that a plan needs packed: their formats, their places, and what a quantizer should know.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "compiler/input_power.hpp"
#include "compiler/plan.hpp"
#include "ir/ops/linear.hpp"

namespace pestle::compiler {

/// Adds to the plan's `weights` and `weight_bytes`.
class WeightCatalogue {
 public:
  WeightCatalogue(Plan& plan, const device::Device& device) : plan_(plan), device_(device) {}

  /// A tied embedding table and output head are one node, and so are packed once.
  device::WeightMatrix table(const ir::Value& matrix) { return packed(matrix, false).matrix; }
  device::WeightMatrix product(const ir::Linear& parts);
  /// Each expert's matrices are packed by themselves, so that one that is not chosen is not read.
  std::vector<device::WeightMatrix> add_heads(const ir::Value& node);
  void add_experts(const ir::Value& node, device::Experts& kernel);

  // These need the plan's kernels.
  struct Product {
    const ir::Value& node;
    device::Linear& kernel;
  };
  /// For an unquantized projection onto the vocabulary. Does nothing where it would save too little.
  void add_screen(const Product& head);
  /// For a quantized one, unless the vocabulary is tiny.
  void add_scan(const Product& head);
  /// A table is quantized for the product that shares it, even if another stage has that.
  void describe_tied_tables(const ir::Value& whole);
  /// Norms, biases, the shapes of heads and the routing of experts all steer the estimates.
  void version_estimates(const std::map<int, device::LayerCache>& caches);

 private:
  device::WeightSource& add_matrix(const ir::Value& matrix, const device::MatrixFormat& format);
  device::WeightSource& packed(const ir::Value& matrix, bool gated);
  device::WeightMatrix add_copy(const ir::Value& product, const device::MatrixFormat& format);
  void describe_inputs(device::WeightSource& source, const ir::Value& x) const;

  Plan& plan_;
  const device::Device& device_;
  std::shared_ptr<PowerEstimator> estimator_ = std::make_shared<PowerEstimator>();
  std::map<std::pair<ir::Value, bool>, std::size_t> matrices_;  // Indices into the plan's weights.
};

}  // namespace pestle::compiler
