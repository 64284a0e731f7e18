// The output folder while it is being made. It keeps each finished piece of work, so that a run can resume.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "formats/checkpoint.hpp"
#include "pestle/common.hpp"

namespace pestle::quantizer {

/// The tokenizer's files, the templates, the settings for generating and the licence, relative to `folder`.
std::vector<std::filesystem::path> files_beside_weights(const std::filesystem::path& folder);

class WorkFolder {
 public:
  /// `output` must be new, empty, or left unfinished by an earlier run. That run's pieces are kept only if it
  /// had the same `job`.
  WorkFolder(const std::filesystem::path& output, std::string_view job);

  /// Nothing if the piece has not been saved.
  std::optional<TensorMap> find(std::string_view piece) const;
  /// Returns the same tensors, mapped from the file.
  TensorMap save(std::string_view piece, const TensorMap& tensors) const;
  /// Frees the disk of the pieces whose names start so.
  void forget(std::string_view start) const;

  /// Writes the model, with the files that `original` has beside its weights, and removes the pieces.
  /// Returns the size of its weights' file.
  std::uint64_t publish(const std::filesystem::path& original, const TensorMap& tensors, int bits,
                        const Observer& observer) const;

 private:
  std::filesystem::path output_;
  std::filesystem::path pieces_;
  File lock_;
};

/// A tensor that borrows `values`, which are 32-bit integers or floats.
template <class Value>
StoredTensor tensor_of(const std::vector<Value>& values) {
  static_assert(sizeof(Value) == 4);
  return {.type_name = std::is_integral_v<Value> ? "I32" : "F32",
          .shape = {std::ssize(values)},
          .bytes = std::as_bytes(std::span(values))};
}

}  // namespace pestle::quantizer
