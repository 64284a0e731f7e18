#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.hpp"
#include "ir/node.hpp"

namespace pestle::models {

/// A checkpoint's tensors as graph constants, seen from one module: `w["mlp"]["up_proj"].matrix("weight", n,
/// k)`.
class Weights {
 public:
  /// The names of the tensors that a model asks for are added to `used`.
  Weights(const TensorMap& tensors, std::set<std::string>& used) : tensors_(&tensors), used_(&used) {}

  Weights operator[](std::string_view module) const;
  Weights operator[](int index) const { return (*this)[std::to_string(index)]; }
  /// The module `name` if the checkpoint has one, else this one: a model's body may be saved without its
  /// wrapper.
  Weights inside_optional(std::string_view name) const;

  /// Counts all of this module's tensors as used, so that they are not reported.
  void ignore() const;

  bool has(std::string_view name) const;
  ir::Value matrix(std::string_view name, std::int64_t rows, std::int64_t columns) const;
  /// This module's `weight`, with a row for each token. An adapter may have changed how many there are.
  ir::Value token_table(std::int64_t vocabulary, std::int64_t width) const;
  ir::Value vector(std::string_view name, std::int64_t size) const;
  /// Of a convolution that takes each channel alone: a row for each.
  ir::Value filters(std::string_view name, std::int64_t channels, std::int64_t taps) const;
  /// Of a convolution that mixes channels: the matrix that one of its taps multiplies by.
  ir::Value tap(std::string_view name, std::int64_t outputs, std::int64_t inputs, std::int64_t taps,
                std::int64_t which) const;

 private:
  ir::Value load(std::string_view name, const std::vector<std::int64_t>& shape) const;

  const TensorMap* tensors_;
  std::set<std::string>* used_;
  std::string prefix_;
};

}  // namespace pestle::models
