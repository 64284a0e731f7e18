// What llama.cpp's converter does to each family, so that it can be undone.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "formats/config.hpp"
#include "formats/json.hpp"

namespace pestle::gguf {

class Description;

/// From GGUF's name for a module to the checkpoint's. A `*` stands for a layer's number, or for an expert's.
/// An empty `module` drops the tensor.
struct Renaming {
  std::string_view stored;
  std::string_view module;
};

struct Architecture {
  enum Quirk : std::uint8_t {
    /// Each head's rows of queries and keys take turns from its two halves.
    interleaves_heads = 1,
    /// The norms have had 1 added.
    adds_one_to_norms = 2,
    /// The layers' matrices were inputs x outputs.
    transposes = 4,
    /// The checkpoint has queries, keys and values in one matrix.
    joins_projections = 8,
    /// A delta net's value heads take turns from the key heads.
    tiles_value_heads = 16,
    /// The layers differ in how many key heads they have.
    varies_heads = 32,
    /// The experts' matrices were inputs x outputs.
    transposes_experts = 64,
  };

  std::string_view name;
  std::string_view model_type;
  /// Adds to the config what is special to the family.
  void (*configure)(const Description&, Json& config);
  /// These come before the names that most families share.
  std::span<const Renaming> renamings;
  int quirks = 0;

  bool has(Quirk quirk) const { return (quirks & quirk) != 0; }
};

/// Throws if it is none that Pestle has.
const Architecture& find_architecture(const Config& metadata);

}  // namespace pestle::gguf
