// Tokens that are found in the text before the model sees it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/model.hpp"
#include "text/tokenizer/normalizer.hpp"
#include "text/tokenizer/tokenizer.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace pestle::text {

struct AddedToken {
  std::string content;
  /// The id that a file other than tokenizer.json asks for.
  std::optional<TokenId> wanted_id;
  bool special = false;
  bool normalized = false;
  bool single_word = false;
  bool strips_left = false;
  bool strips_right = false;
  /// It is never found in a text, and only decodes.
  bool stays_text = false;

  /// Whether users' text cannot spell it.
  bool is_reserved(const MarkupTest& is_markup) const { return special || (is_markup && is_markup(content)); }
};

class AddedTokens {
 public:
  struct Entry {
    AddedToken token;
    TokenId id = 0;
    /// The content, normalized if the token asks for that: what is searched for, and what it decodes to.
    std::string text;
  };

  /// Whether a search is of the text before or after normalization.
  enum class Pass : std::uint8_t { raw, normalized };

  /// A token of the model keeps its id, and others follow the model's. Of two alike, the later one counts.
  AddedTokens(std::span<const AddedToken> tokens, const Model& model, const Normalizer& normalizer);

  std::optional<TokenId> find(std::string_view content) const { return ids_.find(content); }
  const Entry* find(TokenId id) const;
  std::size_t id_limit() const { return ids_.id_limit(); }
  /// Whether some token has a space after another character.
  bool may_join_words() const { return may_join_words_; }

  /// Reports the tokens of `text` and the stretches between them, in order. See `EncodeOptions` for
  /// `literal` and `is_markup`.
  void split(Pass pass, std::string_view text, std::span<const ByteRange> literal,
             const MarkupTest& is_markup, const std::function<void(ByteRange)>& on_text,
             const std::function<void(TokenId)>& on_token) const;

 private:
  /// The tokens of one pass, sorted by text, so that those with a common prefix are neighbours.
  struct Index {
    std::vector<std::uint32_t> entries;
    std::array<bool, 256> is_first_byte{};
  };

  const Entry* longest_prefix(const Index& index, std::string_view text) const;
  /// The token to take at `begin`, if any, and where the search goes on.
  std::pair<const Entry*, std::size_t> match_at(const Index& index, std::string_view text, std::size_t begin,
                                                std::span<const ByteRange> literal,
                                                const MarkupTest& is_markup) const;

  Vocabulary ids_;
  /// Sorted by id.
  std::vector<Entry> entries_;
  std::array<Index, 2> indexes_;
  bool may_join_words_ = false;
};

/// Those of the sorted `ranges` that end after `offset`.
std::span<const ByteRange> ranges_after(std::span<const ByteRange> ranges, std::size_t offset);

}  // namespace pestle::text
