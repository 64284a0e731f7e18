#include "models/layers/weights.hpp"

#include <fmt/ranges.h>

#include "base/error.hpp"
#include "base/low_rank_update.hpp"
#include "ir/constant_values.hpp"
#include "ir/ops.hpp"

namespace pestle::models {
namespace {

/// `stored` holds those `rows` of the tensor.
ir::Value constant_of(const StoredTensor& stored, const std::string& name,
                      std::shared_ptr<const LowRankUpdate> update, Range rows) {
  if (update) {
    LowRankUpdate part = *update;
    part.left.data = part.left.address(rows.begin, 0);
    part.left.rows = rows.size();
    update = std::make_shared<const LowRankUpdate>(std::move(part));
  }
  MatrixView view = view_of(stored);
  view.rows = rows.size();
  ir::Constant constant{view, stored.values ? nullptr : stored.file, stored.values, name, std::move(update)};
  if (stored.coded) constant = ir::with_codes(std::move(constant), *stored.coded);
  return ir::make(ir::Op::constant, {}, std::move(constant));
}

}  // namespace

Weights Weights::operator[](std::string_view module) const {
  Weights inner = *this;
  inner.prefix_.append(module).append(".");
  return inner;
}

Weights Weights::inside_optional(std::string_view name) const {
  const Weights inner = (*this)[name];
  const auto first = tensors_->lower_bound(inner.prefix_);
  return first != tensors_->end() && first->first.starts_with(inner.prefix_) ? inner : *this;
}

void Weights::ignore() const {
  for (const auto& [name, tensor] : *tensors_) {
    if (name.starts_with(prefix_)) used_->insert(name);
  }
}

bool Weights::has(std::string_view name) const { return tensors_->contains(prefix_ + std::string(name)); }

ir::Value Weights::matrix(std::string_view name, std::int64_t rows, std::int64_t columns) const {
  return load(name, {rows, columns});
}

ir::Value Weights::token_table(std::int64_t vocabulary, std::int64_t width) const {
  const auto found = tensors_->find(prefix_ + "weight");
  const bool is_resized = found != tensors_->end() && found->second.is_resized;
  return matrix("weight", is_resized ? found->second.shape.front() : vocabulary, width);
}

ir::Value Weights::vector(std::string_view name, std::int64_t size) const { return load(name, {size}); }

ir::Value Weights::filters(std::string_view name, std::int64_t channels, std::int64_t taps) const {
  return load(name, {channels, 1, taps});
}

ir::Value Weights::tap(std::string_view name, std::int64_t outputs, std::int64_t inputs, std::int64_t taps,
                       std::int64_t which) const {
  ir::Constant part = load(name, {outputs, inputs, taps})->get<ir::Constant>();
  if (part.update || part.coded)
    fail("tensor \"{}\" is a convolution's, and cannot be adapted or quantized", part.name);
  part.view = {part.view.type, part.view.address(0, which), outputs, inputs, inputs * taps, taps};
  return ir::make(ir::Op::constant, {}, std::move(part));
}

ir::Value Weights::load(std::string_view name, const std::vector<std::int64_t>& shape) const {
  const std::string full_name = prefix_ + std::string(name);
  const auto found = tensors_->find(full_name);
  if (found == tensors_->end()) {
    fail("the checkpoint has no tensor \"{}\", which config.json calls for with shape {}", full_name, shape);
  }
  const StoredTensor& tensor = found->second;
  if (!tensor.type || tensor.type == DType::i32) {
    fail("{}: tensor \"{}\" has type {}; weights must be F32, F16 or BF16", tensor.file->path().string(),
         full_name, tensor.type_name);
  }
  if (tensor.shape != shape) {
    fail("{}: tensor \"{}\" has shape {}, but config.json calls for {}", tensor.file->path().string(),
         full_name, tensor.shape, shape);
  }
  used_->insert(full_name);
  const std::int64_t rows = shape.size() > 1 ? shape[0] : 1;
  if (!tensor.lower_half) return constant_of(tensor, full_name, tensor.update, {0, rows});
  return ir::stack({constant_of(tensor, full_name, tensor.update, {0, rows / 2}),
                    constant_of(*tensor.lower_half, full_name, tensor.update, {rows / 2, rows})});
}

}  // namespace pestle::models
