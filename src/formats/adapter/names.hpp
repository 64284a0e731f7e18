// Between the names that PEFT gives a model's tensors and those in its checkpoint.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/checkpoint.hpp"

namespace pestle::adapter {

/// Without the wrappers, such as `model.`, that depend on the class that was saved or trained.
std::string_view bare_name(std::string_view name);

/// Whether `name` is `ending`, or ends with a dot and that.
bool has_ending(std::string_view name, std::string_view ending);

/// Whether a module or tensor is a decoder's token embedding or its output head.
bool is_token_table(std::string_view name);

/// Whether the tensor is the matrix of such a table, or an encoder's word embeddings.
bool has_row_for_each_token(std::string_view name);

/// The first component that is a number.
std::optional<std::int64_t> layer_of(std::string_view name);

/// A checkpoint's tensors by their bare names.
class TensorIndex {
 public:
  /// If `changes_tables`, a token table that is saved once for both its uses gets its other name too, since
  /// the adapter may change one use and not the other.
  TensorIndex(TensorMap& tensors, bool changes_tables);

  /// Null if there is none.
  StoredTensor* find(std::string_view name) const;
  /// For either of a tied pair of tables, the other one; else null.
  StoredTensor* tied_to(const StoredTensor& tensor) const;
  /// Whether the tensor is in a part of a model that Pestle does not run, so that a change to it has no
  /// effect.
  bool is_idle(std::string_view name) const;

  const std::map<std::string, StoredTensor*, std::less<>>& all() const { return by_name_; }

 private:
  void name_tied_tables(TensorMap& tensors);

  std::map<std::string, StoredTensor*, std::less<>> by_name_;
  StoredTensor* tied_embedding_ = nullptr;
  StoredTensor* tied_head_ = nullptr;
  bool sees_images_ = false;
};

}  // namespace pestle::adapter
