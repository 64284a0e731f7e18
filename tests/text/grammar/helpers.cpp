#include "text/grammar/helpers.hpp"

#include <gtest/gtest.h>

#include <bit>

namespace pestle::test {
namespace {

std::vector<text::TokenTable::Token> make_tokens() {
  std::vector<text::TokenTable::Token> tokens;
  tokens.reserve(256);
  for (int byte = 0; byte < 256; ++byte) tokens.push_back({std::string(1, static_cast<char>(byte))});
  tokens.insert(tokens.end(), {{"<end>", true}, {"<call>", true}, {"<other>", true}, {}});
  const std::string_view pieces =
      R"({"|":|": |":"|": "|","|", "|"}|"]|"},{"|[]|{}|]]|}}|],|},|[[| {| "| [|""|,"|, |null|true|false|nu|ll,|)"
      R"(a|ab|abc|a"|"a|"b":|a b| ab| Name|Ab|日本語日本語|aaaaa|name|10|00|123|.5|-1|0.|e5|1,|0}|\n|\"|\\|\u|\u00|d83d|\ud|\ude00|00e9|)"
      "é|éé|日本|😀|\xf0\x9f|\x98\x80|\xa9\"|a\xc3|\xe2\x80\xa8|\xed\xa0|\n\n|  "
      "|<ca|ll>|>{|<call>|a<call>[|</|"
      "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa|aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa|";
  for (std::size_t begin = 0, end = 0; begin < pieces.size(); begin = end + 1) {
    end = pieces.find('|', begin);
    tokens.push_back({std::string(pieces.substr(begin, end - begin))});
  }
  return tokens;
}

}  // namespace

const std::shared_ptr<const text::TokenTable>& token_table() {
  static const auto table =
      std::make_shared<const text::TokenTable>(make_tokens(), std::vector<TokenId>{end_token});
  return table;
}

std::size_t token_count() {
  static const std::size_t count = make_tokens().size();
  return count;
}

bool allows(std::span<const std::uint64_t> mask, TokenId id) { return (mask[id / 64] >> id % 64 & 1) != 0; }

std::vector<TokenId> bytes_of(std::string_view text) {
  std::vector<TokenId> ids;
  for (const char byte : text) ids.push_back(static_cast<unsigned char>(byte));
  return ids;
}

std::vector<TokenId> tokenize_randomly(std::string_view text, Random& random) {
  std::vector<TokenId> ids;
  while (!text.empty()) {
    std::vector<TokenId> fitting{static_cast<unsigned char>(text[0])};
    for (TokenId id = first_piece; id < static_cast<TokenId>(token_count()); ++id) {
      if (text.starts_with((*token_table())[id].bytes)) fitting.push_back(id);
    }
    ids.push_back(fitting[random.between(0, std::ssize(fitting) - 1)]);
    text.remove_prefix((*token_table())[ids.back()].bytes.size());
  }
  return ids;
}

bool accepts(const text::Grammar& grammar, std::vector<TokenId> ids) {
  const auto filter = grammar.filter(token_table());
  ids.push_back(end_token);
  for (const TokenId id : ids) {
    if (!allows(filter->allowed(), id)) return false;
    filter->accept(id);
  }
  return true;
}

void check_texts(const text::Grammar& grammar, const std::vector<std::string>& good,
                 const std::vector<std::string>& bad) {
  Random random(1);
  for (const std::string& text : good) {
    EXPECT_TRUE(accepts(grammar, text)) << text;
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(accepts(grammar, tokenize_randomly(text, random))) << text;
  }
  for (const std::string& text : bad) {
    EXPECT_FALSE(accepts(grammar, text)) << text;
    EXPECT_FALSE(accepts(grammar, tokenize_randomly(text, random))) << text;
  }
}

void check_schemas(const std::vector<SchemaCase>& cases, bool walk) {
  Random random(1);
  for (const auto& [schema, good, bad] : cases) {
    SCOPED_TRACE(schema);
    const text::Grammar grammar = compile(schema);
    check_texts(grammar, good, bad);
    for (int i = 0; walk && i < 10; ++i) {
      const std::optional<std::string> reply = random_reply(grammar, random);
      EXPECT_TRUE(!reply || validates(schema, *reply)) << *reply;
    }
  }
}

std::vector<std::string> all_texts(const std::vector<std::string>& letters, int most) {
  std::vector<std::string> texts{""};
  if (most == 0) return texts;
  for (const std::string& rest : all_texts(letters, most - 1)) {
    for (const std::string& letter : letters) texts.push_back(letter + rest);
  }
  return texts;
}

TokenId pick_token(std::span<const std::uint64_t> mask, Random& random) {
  std::vector<TokenId> allowed;
  if (random.between(0, 2) == 0) {
    for (const TokenId id : bytes_of(R"("]})")) {
      if (allows(mask, id)) allowed.push_back(id);
    }
  }
  if (allowed.empty()) {
    for (std::size_t word = 0; word < mask.size(); ++word) {
      for (std::uint64_t bits = mask[word]; bits != 0; bits &= bits - 1)
        allowed.push_back(word * 64 + std::countr_zero(bits));
    }
  }
  EXPECT_FALSE(allowed.empty()) << "a dead end";
  return allowed.empty() ? end_token : allowed[random.between(0, std::ssize(allowed) - 1)];
}

std::optional<std::string> random_reply(const text::Grammar& grammar, Random& random) {
  const auto filter = grammar.filter(token_table());
  std::string text;
  for (int step = 0; step < 400; ++step) {
    const TokenId id = pick_token(filter->allowed(), random);
    if (id == end_token) return text;
    filter->accept(id);
    text += (*token_table())[id].bytes;
  }
  return std::nullopt;
}

}  // namespace pestle::test
