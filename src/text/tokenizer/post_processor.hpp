#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pestle/common.hpp"
#include "text/tokenizer/field.hpp"

namespace pestle::text {

/// A place in a template: for a token, or for all the tokens of a text.
struct TemplateSlot {
  static constexpr TokenId first_text = -1;
  static constexpr TokenId second_text = -2;

  TokenId id = 0;
  std::int32_t type = 0;
};

/// The tokens that surround a text, or a pair of texts.
struct PostProcessor {
  static PostProcessor bert(TokenId cls, TokenId sep);
  static PostProcessor roberta(TokenId cls, TokenId sep);
  /// Puts the same tokens around each text.
  static PostProcessor around_each(std::optional<TokenId> before, std::optional<TokenId> after);

  /// Holds the text exactly once.
  std::vector<TemplateSlot> single{{TemplateSlot::first_text}};
  /// Holds each text exactly once, or is empty if the file has no such template.
  std::vector<TemplateSlot> pair{{TemplateSlot::first_text}, {TemplateSlot::second_text, 1}};
  /// Whether a token's offsets leave out its spaces; but for one before the text, if that is expected.
  bool trims_offsets = false;
  bool expects_prefix_space = false;
};

/// Reads the `post_processor` of tokenizer.json.
PostProcessor read_post_processor(const std::optional<Field>& component);

}  // namespace pestle::text
