// The pipeline that tokenizer.json describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::text {

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// Counted in code points, as Python's strings are.
struct CharacterRange {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

using MarkupTest = std::function<bool(std::string_view token)>;

struct EncodeOptions {
  /// Run the post-processor.
  bool add_special_tokens = true;
  /// Sorted, disjoint ranges that hold users' text: a special token that overlaps one stays plain text.
  std::span<const ByteRange> literal;
  /// Hears of bytes that have no token, which are dropped as the reference drops them.
  const Observer* observer = nullptr;
  /// A text with more ids is a `context_overflow`, found without encoding all of it.
  std::size_t max_ids = SIZE_MAX;
  /// If set, says which other added tokens stay plain text in `literal` as well.
  MarkupTest is_markup;
};

/// What an encoder reads: a text or a pair, with the post-processor's tokens.
struct EncoderInput {
  std::vector<TokenId> ids;
  std::vector<std::int32_t> types;  ///< One for each id.
  bool truncated = false;
  /// If asked for, where the text's own ids lie in it. They start at `ids[first_located]`.
  std::vector<CharacterRange> offsets;
  std::size_t first_located = 0;
};

/// Immutable once loaded, so any number of threads may share one.
class Tokenizer {
 public:
  /// Reads tokenizer.json, or else vocab.json and merges.txt, or else SentencePiece's model, or else
  /// vocab.txt; or, in place of a folder, a GGUF file. `lowercase` puts a Lowercase step before the
  /// normalizer.
  static Tokenizer load(const std::filesystem::path& folder, bool lowercase = false);

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Cuts the end of the longer text until there are at most `max_ids`, the post-processor's included.
  EncoderInput encode_for_encoder(std::string_view first, std::optional<std::string_view> second,
                                  std::size_t max_ids) const;
  /// The same for one text, with its `offsets`.
  EncoderInput encode_with_offsets(std::string_view text, std::size_t max_ids) const;
  std::string decode(std::span<const TokenId> ids, bool keep_special_tokens) const;
  std::optional<TokenId> find_token(std::string_view token) const;
  /// The bytes that `id` adds in the middle of a text, which may be part of a character. A special token
  /// gives its spelling, and an unused id nothing.
  std::string token_bytes(TokenId id) const;
  bool is_special(TokenId id) const;
  /// One more than the largest id.
  std::size_t size() const;

  struct Pipeline;

 private:
  friend class SharedText;
  friend class StreamDecoder;

  std::shared_ptr<const Pipeline> pipeline_;
};

}  // namespace pestle::text
