#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/random.hpp"
#include "text/grammar/grammar.hpp"
#include "text/grammar/token_table.hpp"

namespace pestle::test {

/// Ids up to 255 are the bytes. These follow, and then pieces of JSON that straddle its parts.
enum : TokenId { end_token = 256, call_token, other_special_token, textless_token, first_piece };

const std::shared_ptr<const text::TokenTable>& token_table();
std::size_t token_count();

text::Grammar compile(std::string_view schema, text::Notation notation = text::Notation::json);
text::Grammar compile_loosely(std::string_view schema);
/// Raw strings may not hold `</p>`.
std::optional<std::vector<text::Grammar::Member>> compile_members(std::string_view schema, bool is_loose);

bool allows(std::span<const std::uint64_t> mask, TokenId id);
std::vector<TokenId> bytes_of(std::string_view text);
std::vector<TokenId> tokenize_randomly(std::string_view text, Random& random);
/// Whether the filter allows each of `ids`, and then the end.
bool accepts(const text::Grammar& grammar, std::vector<TokenId> ids);
inline bool accepts(const text::Grammar& grammar, std::string_view text) {
  return accepts(grammar, bytes_of(text));
}

/// Expects the grammar to take all that are `good` and none that is `bad`, however they are split into
/// tokens.
void check_texts(const text::Grammar& grammar, const std::vector<std::string>& good,
                 const std::vector<std::string>& bad);

struct SchemaCase {
  std::string schema;
  std::vector<std::string> good;
  std::vector<std::string> bad;
};
/// Also walks through the masks, unless the reference validator does not know the schema's keywords.
void check_schemas(const std::vector<SchemaCase>& cases, bool walk = true);

/// Every text of up to `most` of `letters`.
std::vector<std::string> all_texts(const std::vector<std::string>& letters, int most);

/// An allowed token, and often one that closes something. The test fails if there is none.
TokenId pick_token(std::span<const std::uint64_t> mask, Random& random);
/// The text of a walk through the masks, unless it takes too long to end.
std::optional<std::string> random_reply(const text::Grammar& grammar, Random& random);

/// Whether PCRE2 finds `pattern` in `text`.
bool is_found(const std::string& pattern, const std::string& text);
/// A direct reading of the specification that shares no code with the grammar. It ignores `format`.
bool validates(std::string_view schema, std::string_view text);
/// A schema that mixes the supported keywords, and that may well be unsatisfiable.
std::string random_schema(Random& random);
/// One without the keywords of arrays and objects.
std::string random_scalar_schema(Random& random);

}  // namespace pestle::test
