// Graphs and inputs for testing the compiler, the kernels and the engine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "blas/activation.hpp"
#include "ir/interpreter.hpp"
#include "support/random.hpp"

namespace pestle::test {

inline constexpr int tiny_vocabulary = 97;
inline constexpr int tiny_context = 640;

/// Writes a two-layer Llama with sensitive random weights, odd sizes, a tokenizer and a chat template.
/// With another `model_type`, it also has the tensors that Llama's descendants add.
void write_tiny_llama(const std::filesystem::path& folder, std::string_view model_type = "llama");
/// The same Llama, with mean pooling and unit vectors.
void write_tiny_embedder(const std::filesystem::path& folder);

/// The logits of the model in `folder`.
ir::Value load_graph(const std::filesystem::path& folder);

ir::Value random_matrix(Random& random, std::int64_t rows, std::int64_t columns);

struct Mixture {
  std::int64_t experts = 0;
  std::int64_t chosen = 0;
  bool normalize = false;
  Activation activation = Activation::none;
  /// Whether the weights are scaled sigmoids, and a bias steers the choice.
  bool is_biased = false;
};

/// Random experts of `inner` hidden values, behind a random router.
ir::Value random_mixture(Random& random, const ir::Value& x, std::int64_t inner, const Mixture& options);

struct RecurrentSizes {
  std::int64_t key_heads;
  std::int64_t heads;
  std::int64_t key_size;
  std::int64_t value_size;
  std::int64_t taps;
};

/// Projections, a convolution and a recurrence, whose decays are slow enough for a long past to matter.
ir::Value random_recurrent_layer(Random& random, const ir::Value& x, int layer, const RecurrentSizes& sizes,
                                 bool corrects);

/// The logits of a model with a layer of each kind: two recurrent ones, and attention with and without a
/// window.
ir::Value random_hybrid(Random& random);

/// Every kind of operation in a random arrangement, with shared and repeated parts, ending in selected rows.
ir::Value random_graph(Random& random);

/// Whole sequences of these lengths, with every token an output.
ir::StepInputs random_sequences(Random& random, const std::vector<int>& lengths);

}  // namespace pestle::test
