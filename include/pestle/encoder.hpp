// Models that read a whole text at once: to embed it, to label it, or to judge how well it answers a query.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/model.hpp"

namespace pestle {

enum class ModelKind : std::uint8_t {
  decoder,           ///< Generates text: load it as a `Model`.
  embedder,          ///< Load it as an `Encoder`, and call `embed`.
  reranker,          ///< Load it as an `Encoder`, and call `rerank`.
  transcriber,       ///< Turns speech into text: load it as a `Model`, and call `transcribe`.
  classifier,        ///< Load it as an `Encoder`, and call `classify`.
  token_classifier,  ///< The same, but it labels spans of a text.
};

/// Whether a model of that kind loads as an `Encoder`, and not as a `Model`.
constexpr bool is_encoder(ModelKind kind) {
  return kind != ModelKind::decoder && kind != ModelKind::transcriber;
}

/// Downloads the model if it is not cached. Throws if Pestle cannot run it.
PESTLE_API ModelKind kind_of(std::string_view model, const Observer& observer = {});

struct EncoderOptions {
  /// Goes before each text, or before the query. By default the model's own default prompt, if it has one.
  std::optional<std::string> prefix;
  /// An input that is longer than the context is cut, as in sentence-transformers, and listed in the result's
  /// `truncated`. If false, it is a `context_overflow`.
  bool truncate = true;
  /// Keeps only the first values of each embedding, at unit length again if the model normalizes.
  std::optional<int> dimensions;
  const std::atomic<bool>* cancel = nullptr;  ///< Setting it makes the call throw within one step.
  /// For `embed`: what the texts are, such as `query` or `document`. Without a `prefix`, see `prefix_for`.
  std::optional<std::string> input_type;
};

/// A class of a text, or of a span of it.
struct Label {
  std::string name;
  float score = 0;
  /// From a token classifier: where the span is, counted in Unicode code points, and what it says.
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::string text;
};

/// One row for each input, in the order given.
struct Encodings {
  int columns = 0;
  std::vector<float> values;            ///< Row after row.
  std::vector<int> tokens;              ///< How many of each input's tokens were read.
  std::vector<std::int64_t> truncated;  ///< The inputs that were cut to the context, in order.
  /// From `classify`: each input's classes, best first, or a token classifier's spans in the text's order.
  std::vector<std::vector<Label>> labels;

  std::span<const float> row(std::size_t index) const {
    return std::span(values).subspan(index * columns, columns);
  }
};

/// A loaded embedding model, reranker or classifier. An input gets the same bits alone and in any batch.
/// Calls from several threads take turns.
class PESTLE_API Encoder {
 public:
  /// `model` is a folder or a Hub id. Keys and values are never kept, so `kv` and `kv_memory` are
  /// not read.
  static Encoder load(std::string_view model, const LoadOptions& options = {});

  Encoder(Encoder&& other) noexcept;
  Encoder& operator=(Encoder&& other) noexcept;
  ~Encoder();

  ModelKind kind() const;
  /// Its `context` is the most tokens that one input can have.
  const ModelInfo& info() const;
  /// The length of an embedding, or how many scores a cross-encoder or a classifier gives.
  int dimensions() const;
  /// The names of a classifier's classes, in the order of its scores. Empty if the model cannot classify.
  const std::vector<std::string>& classes() const;
  const Tokenizer& tokenizer() const;
  /// The model's prompt for a `query` or a `document`, which is empty if it has none, or its prompt of any
  /// other name. Throws if there is no such name.
  std::string prefix_for(std::string_view input_type) const;

  Encodings embed(std::span<const std::string> texts, const EncoderOptions& options = {});
  /// For texts that are tokens already, special ones included. `prefix` must not be set.
  Encodings embed(std::span<const std::vector<TokenId>> texts, const EncoderOptions& options = {});
  /// Scores each document against the query: the higher, the more relevant.
  Encodings rerank(std::string_view query, std::span<const std::string> documents,
                   const EncoderOptions& options = {});
  /// Gives the labels of transformers' pipelines. The `values` are each class's score, but a token classifier
  /// has none.
  Encodings classify(std::span<const std::string> texts, const EncoderOptions& options = {});

  struct State;

 private:
  explicit Encoder(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace pestle
