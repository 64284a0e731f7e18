#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/helpers.hpp"
#include "text/grammar/helpers.hpp"

namespace pestle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using text::Grammar;
using text::TokenTable;

std::vector<TokenId> joined(const std::vector<std::vector<TokenId>>& parts) {
  std::vector<TokenId> ids;
  for (const auto& part : parts) ids.insert(ids.end(), part.begin(), part.end());
  return ids;
}

std::vector<TokenId> allowed_after(const Grammar& grammar, const std::vector<TokenId>& ids,
                                   const std::shared_ptr<const TokenTable>& table = token_table()) {
  const auto filter = grammar.filter(table);
  for (const TokenId id : ids) filter->accept(id);
  std::vector<TokenId> allowed;
  for (TokenId id = 0; id < std::ssize(filter->allowed()) * 64; ++id) {
    if (allows(filter->allowed(), id)) allowed.push_back(id);
  }
  return allowed;
}

TEST(Filter, AllowsTheEndOnlyOnceComplete) {
  const Grammar grammar = compile(R"({"enum": [7, 78, "x"]})");
  EXPECT_THAT(allowed_after(grammar, bytes_of("7")), ElementsAre('8', end_token));
  EXPECT_THAT(allowed_after(grammar, bytes_of("\"x")), ElementsAre('"'));
  EXPECT_THAT(allowed_after(grammar, bytes_of("\"x\"")), ElementsAre(end_token));
  EXPECT_THAT(allowed_after(grammar, {'7', end_token}), ElementsAre(end_token));
}

TEST(Filter, LooksAheadToWhatIsForced) {
  const auto filter = compile(R"({"enum": ["zq1", "zq2"]})").filter(token_table());
  filter->accept('"');
  const std::vector before(filter->allowed().begin(), filter->allowed().end());
  EXPECT_EQ(filter->look_ahead({}).forced, 'z');
  EXPECT_EQ(filter->look_ahead(bytes_of("z")).forced, 'q');
  const text::Lookahead choice = filter->look_ahead(bytes_of("zq"));
  EXPECT_EQ(choice.forced, std::nullopt);
  EXPECT_TRUE(allows(choice.allowed, '2') && !allows(choice.allowed, '3'));
  EXPECT_TRUE(filter->look_ahead(bytes_of("zz1")).allowed.empty());
  EXPECT_TRUE(filter->is_ready());
  EXPECT_THAT(filter->allowed(), testing::ElementsAreArray(before));
}

TEST(Filter, KeepsSpecialAndTextlessTokensOutOfStrings) {
  for (const char* schema : {R"({"type": "string"})", R"({"enum": ["<call>", "<end>"]})"}) {
    EXPECT_THAT(allowed_after(compile(schema), {'"'}),
                testing::Each(testing::Not(
                    testing::AnyOf(end_token, call_token, other_special_token, textless_token))));
  }
}

TEST(Filter, LiteralsTakeTextOrTheirSpecialToken) {
  const Grammar grammar = Grammar::sequence({Grammar::literal("<call>\n"), compile(R"({"const": 1})")});
  EXPECT_TRUE(accepts(grammar, "<call>\n1"));
  EXPECT_TRUE(accepts(grammar, {call_token, '\n', '1'}));
  EXPECT_FALSE(accepts(grammar, {other_special_token, '\n', '1'}));
  EXPECT_FALSE(accepts(grammar, {'<', call_token, '\n', '1'}));
}

TEST(Filter, Composes) {
  const Grammar letter = Grammar::choice({Grammar::literal("a"), Grammar::literal("bc")});
  const Grammar grammar = Grammar::sequence(
      {Grammar::repeat(letter, 2, 3), Grammar::whitespace(2), Grammar::optional(Grammar::literal("!")),
       Grammar::repeat(Grammar::optional(Grammar::literal("?")), 0), Grammar::literal("")});
  for (const char* text : {"aa", "abca \n!", "bcbc???"}) EXPECT_TRUE(accepts(grammar, text)) << text;
  for (const char* text : {"a", "aaaa", "ab", "aa   ", "aa!!"}) EXPECT_FALSE(accepts(grammar, text)) << text;
  EXPECT_THAT(error_of([] { Grammar::choice({}); }), HasSubstr("at least one option"));
}

TEST(Filter, EachSchemaIsItsOwnRoot) {
  const auto of = [](int value) {
    return compile(fmt::format(R"({{"$ref": "#/$defs/a", "$defs": {{"a": {{"const": {}}}}}}})", value));
  };
  EXPECT_TRUE(accepts(Grammar::sequence({of(1), of(2)}), "1 2"));
  EXPECT_FALSE(accepts(Grammar::sequence({of(1), of(2)}), "1 1"));
}

TEST(Filter, TextRunsThroughItsFirstEnd) {
  const Grammar grammar = Grammar::sequence({Grammar::text_through("aab"), compile(R"({"const": 1})")});
  for (const char* text : {"aab1", "x\xff\naaab 1"}) EXPECT_TRUE(accepts(grammar, text)) << text;
  for (const char* text : {"", "1", "aab", "aabaab1"}) EXPECT_FALSE(accepts(grammar, text)) << text;
}

Grammar text_with_calls() {
  return Grammar::text_with(
      {{"<call>", compile(R"({"type": "array", "maxItems": 1})")}, {"@@", Grammar::literal("!")}});
}

TEST(Filter, ATriggerMustBeFollowedByItsGrammar) {
  const Grammar grammar = text_with_calls();
  for (const char* text : {"", "a <cal", "<<call>[1] and <call> []@@!"})
    EXPECT_TRUE(accepts(grammar, text)) << text;
  for (const char* text : {"<call>", "<call>x", "<call>[]<call>", "@@[]"})
    EXPECT_FALSE(accepts(grammar, text)) << text;
  EXPECT_TRUE(accepts(grammar, {'a', other_special_token, call_token, '[', ']', 'b'}));
  EXPECT_FALSE(accepts(grammar, {'a', call_token, 'b'}));
  // The decoded text has no trace of a special token, so there the trigger is whole.
  EXPECT_FALSE(accepts(grammar, joined({bytes_of("<ca"), {other_special_token}, bytes_of("ll>x")})));
}

TEST(Filter, TellsManyOverlappingTriggersApart) {
  std::vector<Grammar::Trigger> triggers{{"7;", Grammar::literal("short")},
                                         {"tool 1;x", Grammar::literal("never")}};
  for (int i = 0; i < 400; ++i)
    triggers.push_back({fmt::format("tool {};", i), Grammar::literal(std::to_string(2 * i))});
  const Grammar grammar = Grammar::text_with(triggers);
  EXPECT_TRUE(accepts(grammar, "totool 399;798 tool 17;34 tool 407;short tool 1;2x"));
  for (const char* text : {"tool 399;796", "tool 17;short", "tool 407;", "tool 1;xnever"})
    EXPECT_FALSE(accepts(grammar, text)) << text;
}

TEST(Filter, MasksEqualACheckOfEachToken) {
  std::vector<Grammar> grammars{text_with_calls(), Grammar::text_without({"<call>", "a\""}),
                                Grammar::text_through("aaaaa")};
  for (
      const char* schema :
      {"{}", R"({"type": "string", "minLength": 3, "maxLength": 34})",
       R"({"type": "string", "pattern": "^.{2,4}é?$"})",
       R"({"type": "string", "pattern": "ab", "maxLength": 6})",
       R"({"type": "string", "pattern": "^[a-z ]{1,5}\\p{L}$"})",
       R"({"anyOf": [{"type": "string", "maxLength": 2}, {"const": "aaaaa"}, {"type": "string", "pattern": "^[ab]+$"}]})",
       R"({"properties": {"a": {}, "abc": {}}, "additionalProperties": true})"}) {
    grammars.push_back(compile(schema));
  }
  Random random(4);
  for (const Grammar& grammar : grammars) {
    for (int walk = 0; walk < 3; ++walk) {
      const auto filter = grammar.filter(token_table());
      std::vector<TokenId> ids;
      while (ids.size() < 12 && (ids.empty() || ids.back() != end_token)) {
        for (TokenId id = first_piece; id < static_cast<TokenId>(token_count()); ++id) {
          // A filter that is fed without being asked has no cache, and allows nothing once it has gone
          // astray.
          const auto fresh = grammar.filter(token_table());
          for (const TokenId earlier : ids) fresh->accept(earlier);
          fresh->accept(id);
          const auto mask = fresh->allowed();
          const bool goes_on =
              std::any_of(mask.begin(), mask.end(), [](std::uint64_t word) { return word != 0; });
          ASSERT_EQ(allows(filter->allowed(), id), goes_on) << id << " after " << testing::PrintToString(ids);
        }
        ids.push_back(pick_token(filter->allowed(), random));
        filter->accept(ids.back());
      }
    }
  }
}

TEST(Filter, OutlastsItsCache) {
  const Grammar grammar =
      compile(R"({"type": "array", "items": {"items": {"maxLength": 3000}}, "maxItems": 2})");
  const std::string text = R"([[], [")" + std::string(3000, 'b');
  EXPECT_TRUE(accepts(grammar, text + R"("]])"));
  EXPECT_THAT(allowed_after(grammar, bytes_of(text + R"("])")), ElementsAre(']'));
}

TEST(Filter, RepliesThatShareTheirWorkInRoundsGetTheMasksThatEachWouldAlone) {
  // The long string fills the cache, which is then dropped with the replies at different places.
  const Grammar grammar = compile(R"({"type": "array", "items": {"type": "string", "maxLength": 9000}})");
  const Grammar::FilterMaker make_filter = grammar.filters(token_table());
  const std::array<std::string, 2> texts{R"(["a", ")" + std::string(4500, 'b'),
                                         R"([")" + std::string(8999, 'c')};
  const std::array shared{make_filter(), make_filter()};
  const std::array alone{grammar.filter(token_table()), grammar.filter(token_table())};
  std::uint64_t round = 0;
  for (std::size_t at = 0; at < texts[1].size(); ++at) {
    for (std::size_t reply = 0; reply < texts.size(); ++reply) {
      if (at >= texts[reply].size()) continue;
      for (const auto* filters : {&shared, &alone}) (*filters)[reply]->accept(texts[reply][at]);
    }
    while (!shared[0]->is_ready()) shared[0]->prepare(++round);
    if (at % 500 > 6) continue;
    for (std::size_t reply = 0; reply < texts.size(); ++reply)
      ASSERT_TRUE(std::ranges::equal(shared[reply]->allowed(), alone[reply]->allowed())) << at;
  }
  EXPECT_TRUE(std::ranges::equal(make_filter()->allowed(), grammar.filter(token_table())->allowed()));
}

TEST(Filter, ACostlyMaskTakesManyRoundsButOnlyForTheFirstReply) {
  std::string branches;
  for (int i = 0; i < 200; ++i)
    branches += fmt::format(R"({{"pattern": "^[^{}]*{}$"}},)", char('a' + i % 26), i);
  const Grammar::FilterMaker make_filter =
      compile(R"({"type": "string", "anyOf": [)" + branches + "false]}").filters(token_table());
  std::uint64_t round = 0;
  const auto rounds_of_a_reply = [&] {
    const std::uint64_t before = round;
    const auto filter = make_filter();
    filter->accept('"');
    while (!filter->is_ready()) filter->prepare(++round);
    return round - before;
  };
  EXPECT_GT(rounds_of_a_reply(), 5U);
  EXPECT_LE(rounds_of_a_reply(), 2U);
}

std::shared_ptr<const TokenTable> table_of(std::string_view characters, std::vector<std::string> pieces) {
  std::vector<TokenTable::Token> tokens{{"</s>", true}};
  for (std::string& piece : pieces) tokens.push_back({std::move(piece)});
  for (const char character : characters) tokens.push_back({std::string(1, character)});
  return std::make_shared<const TokenTable>(tokens, std::vector<TokenId>{0});
}

TEST(Filter, NeverStartsWhatTheVocabularyCannotFinish) {
  const auto table = table_of("\" ,:", {"\xc3", "é"});
  EXPECT_THAT(allowed_after(compile(R"({"const": "é"})"), {3}, table), ElementsAre(2));
  EXPECT_THAT(error_of([&] { compile(R"({"const": "è"})").filter(table); }), HasSubstr("needs 'è' (U+00E8)"));
  const auto endless =
      std::make_shared<const TokenTable>(std::vector<TokenTable::Token>{{"a"}}, std::vector<TokenId>{5});
  EXPECT_THAT(error_of([&] { Grammar::literal("a").filter(endless); }), HasSubstr("needs an end token"));
}

TEST(Filter, GivesUpOnAMaskWithTooManyStates) {
  // Each set of letters seen is a state of its own, and each is some token's.
  std::string branches;
  std::vector<std::string> words{""};
  for (char letter = 'a'; letter <= 'p'; ++letter) {
    branches += fmt::format(R"({{"pattern": "^[a-p]*{}[a-p]*$"}},)", letter);
    for (std::size_t i = words.size(); i-- > 0;) words.push_back(words[i] + letter);
  }
  const Grammar grammar = compile(R"({"type": "string", "anyOf": [)" + branches + "false]}");
  std::string ascii;
  for (char letter = ' '; letter <= '~'; ++letter) ascii += letter;
  const auto filter = grammar.filter(table_of(ascii, words));
  filter->accept(1 + std::ssize(words) + '"' - ' ');
  EXPECT_THAT(error_of([&] { filter->allowed(); }), HasSubstr("too ambiguous"));
}

}  // namespace
}  // namespace pestle::test
