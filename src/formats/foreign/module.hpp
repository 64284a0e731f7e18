// The tensors of one quantized module, on their way to becoming one.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/coded_matrix.hpp"
#include "formats/checkpoint.hpp"

namespace pestle::foreign {

/// What precedes `ending` in the names of the tensors that have it.
std::vector<std::string> names_before(const TensorMap& tensors, std::string_view ending);

class Module {
 public:
  using Shape = std::vector<std::int64_t>;

  /// Takes the codes out of `tensors`. They must have that type and so many sides, none of which is empty.
  Module(TensorMap& tensors, std::string name, std::string_view ending, std::string_view type,
         std::size_t sides);

  const StoredTensor& codes() const { return codes_; }
  bool has(std::string_view ending) const { return tensors_.contains(name_ + std::string(ending)); }
  const Shape& shape_of(std::string_view ending) const;
  /// Takes out a tensor that goes with the codes. An empty `type` stands for any float.
  const StoredTensor& take(std::string_view ending, const Shape& shape, std::string_view type = {});
  void drop(std::string_view ending) { tensors_.erase(name_ + std::string(ending)); }
  [[noreturn]] void reject(std::string_view ending, std::string_view problem) const;

  /// Adds the matrix under `name`. `place` is its share of the codes' bytes, and `settings` are whatever
  /// `gather` depends on besides the files.
  void put(const std::string& name, const BlockType& type, const Shape& shape,
           decltype(BlockRows::gather) gather, std::string_view settings, std::int64_t place = 0,
           bool is_transposed = false);

 private:
  TensorMap& tensors_;
  std::string name_;
  StoredTensor codes_;
  /// They keep their files mapped.
  std::shared_ptr<std::deque<StoredTensor>> others_ = std::make_shared<std::deque<StoredTensor>>();
};

}  // namespace pestle::foreign
