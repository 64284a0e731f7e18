#include "models/layers/projections.hpp"

#include <algorithm>
#include <utility>

#include "base/coded_matrix.hpp"
#include "ir/constant_values.hpp"

namespace pestle::models {
namespace {

/// A GGUF file may give each matrix another type, and a product has one.
Value multiply_by_format(const Value& x, const std::vector<Value>& weights) {
  const auto plain_coding = [](const Value& weight) {
    const std::shared_ptr<const CodedMatrix>& coded = weight->get<ir::Constant>().coded;
    return coded && coded->coding.is_foreign() ? coded->coding : WeightFormat{};
  };
  std::vector<Value> products;
  for (auto first = weights.begin(); first != weights.end();) {
    const auto end = std::find_if(
        first, weights.end(), [&](const Value& each) { return plain_coding(each) != plain_coding(*first); });
    products.push_back(linear(x, ir::stack(std::vector(first, end))));
    first = end;
  }
  return products.size() == 1 ? products.front() : ir::join(std::move(products));
}

}  // namespace

Projection::Projection(const Weights& w, std::int64_t inputs, std::int64_t outputs, bool has_bias)
    : weights_{w.matrix("weight", outputs, inputs)} {
  if (has_bias) biases_.push_back(w.vector("bias", outputs));
}

Projection Projection::of_each_head(std::int64_t heads, Range places) const {
  const Value& whole = weights_.front();
  const std::int64_t stride = whole->shape.rows.count / heads;
  Projection part;
  for (std::int64_t head = 0; head < heads; ++head) {
    const Range outputs{head * stride + places.begin, head * stride + places.end};
    part.weights_.push_back(submatrix(whole, outputs, {0, whole->shape.columns}));
    if (!biases_.empty()) part.biases_.push_back(slice(biases_.front(), outputs));
  }
  return part;
}

Value project_together(const Value& x, std::initializer_list<Projection> parts) {
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Projection& part : parts) {
    weights.insert(weights.end(), part.weights_.begin(), part.weights_.end());
    biases.insert(biases.end(), part.biases_.begin(), part.biases_.end());
  }
  const Value product = multiply_by_format(x, weights);
  return biases.empty() ? product : product + ir::join(std::move(biases));
}

}  // namespace pestle::models
