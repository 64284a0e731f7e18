// An adapter's tensors, sorted by what they do.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/adapter/settings.hpp"
#include "formats/checkpoint.hpp"

namespace pestle::adapter {

/// A module's update is B * A: A is rank x inputs, and B outputs x rank.
struct Factors {
  std::optional<StoredTensor> a;
  std::optional<StoredTensor> b;
  std::optional<StoredTensor> bias;
  bool is_embedding = false;
};

struct Contents {
  /// The model's own tensors, as they were after training.
  TensorMap originals;
  /// Those of `modules_to_save`, which are no longer tied to any other.
  TensorMap copies;
  /// By module. PEFT nests the factors of a module's several parameters, under `base_layer`.
  std::map<std::string, Factors> factors;
};

/// Refuses what a plain LoRA does not have, and factors that lack their partner.
Contents read_contents(const std::filesystem::path& file, const Settings& settings);

/// `name` without any `component`, which starts with a dot.
std::string without(std::string name, std::string_view component);

}  // namespace pestle::adapter
