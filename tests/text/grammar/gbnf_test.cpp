#include <fmt/core.h>

#include "support/helpers.hpp"
#include "text/grammar/helpers.hpp"

namespace pestle::test {
namespace {

text::Grammar compile_gbnf(std::string_view source) {
  text::GrammarBudget budget;
  return text::Grammar::gbnf(source, "grammar", budget);
}

TEST(Gbnf, RulesMayRecurAndSpanLines) {
  const text::Grammar sums = compile_gbnf(
      "\xef\xbb\xbf# Sums.\r\n"
      "root ::= a-term (  # Then more.\r\n"
      "  gap [-+] gap a-term\r\n"
      ")*\r\n\r\n"
      "a-term ::= [0-9]+ |\n"
      "  \"(\" root \")\"\n"
      "gap ::= | \" \" # No line end follows.");
  check_texts(sums, {"1", "10 + (2-(3))"}, {"", "1 +", "(1", "1  + 2"});
}

TEST(Gbnf, StringsClassesAndCounts) {
  check_texts(compile_gbnf(R"(root ::= "\x41\u00e9\U0001F600\"\\\n# " [\]\t a-] [^ぁ-ゟ] .)"),
              {"Aé😀\"\\\n# ]日\n", "Aé😀\"\\\n# -aあ"},
              {"Aé😀\"\\\n# baa", "Aé😀\"\\\n# aあa", "Aé😀\"\\\n# aa\xff"});
  check_texts(compile_gbnf(R"(root ::= "ab"{2} [c]{1,2} ("d" | "e"){ 2, } "f"?)"), {"ababcde", "ababccdddf"},
              {"abcde", "ababcccde", "ababcd"});
  check_texts(compile_gbnf("root ::= [a]{70,71}"), {std::string(70, 'a')},
              {std::string(69, 'a'), std::string(72, 'a')});
}

TEST(Gbnf, ATokenMayRunFromOneTerminalIntoTheNext) {
  const text::Grammar grammar = compile_gbnf(R"(root ::= [a-z]{1,2} "c" [a-z]*)");
  for (TokenId id = first_piece; std::cmp_less(id, token_count()); ++id)
    EXPECT_EQ(accepts(grammar, std::vector{id}), (*token_table())[id].bytes == "abc") << id;
}

TEST(Gbnf, TokensAreNamedByTheirText) {
  const text::Grammar grammar = compile_gbnf(R"(root ::= !<call>* <call> "a")");
  EXPECT_TRUE(accepts(grammar, {'x', other_special_token, call_token, 'a'}));
  EXPECT_FALSE(accepts(grammar, {call_token, call_token, 'a'}));
  EXPECT_FALSE(accepts(compile_gbnf("root ::= .*"), std::vector<TokenId>{call_token}));
}

TEST(Gbnf, RefusesWithLineAndColumn) {
  std::string chain = "root ::= r0\n";
  for (int i = 0; i < 5000; ++i) chain += fmt::format("r{} ::= r{}\n", i, i + 1);
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"root ::= \"é\"\n  other", "grammar: line 2, column 3: the rule 'other' is not defined"},
           {"", "no rule named 'root'"},
           {"root = \"a\"", "column 1: a rule must start with a name and '::='"},
           {"root ::= \"a\"\nroot ::= \"b\"", "line 2, column 1: the rule 'root' is defined twice"},
           {"root ::= a\na ::= \"x\"? b | \"y\"\nb ::= [z]* a",
            "line 2, column 1: the rule 'a' is left-recursive"},
           {"root ::= \"a\" root", "the rule 'root' matches no text"},
           {"root ::= []", "matches no text"},
           {"root ::= \"é\" \"a", "column 14: this '\"' is not closed"},
           {"root ::= [a\\", "this '[' is not closed"},
           {"root ::= (\"a\"\nb ::= \"b\"", "column 10: this '(' is not closed"},
           {"root ::= \"a\")", "this ')' closes nothing"},
           {"root ::= *", "expected a rule's name"},
           {"root ::= [b-a]", "out of order"},
           {"root ::= .{3,2}", "out of order"},
           {"root ::= .{x}", "a count must be written"},
           {"root ::= .{99999999999}", "over the limit of 1000000"},
           {R"(root ::= "\d")", R"('\d' is not an escape)"},
           {R"(root ::= "\u12")", "4 hexadecimal digits"},
           {R"(root ::= "\ud800")", "a surrogate"},
           {"root ::= <[12]>", "a token's id cannot"},
           {"root ::= !<a>", "a negated token"},
           {"root ::= " + std::string(100'000, '('), "deeper than the limit of 64"},
           {chain + "r5000 ::= .", "deeper than the limit of 4096"},
           {"root ::= ((\"a\"?){99999}){99999}", "too ambiguous"}}) {
    EXPECT_THAT(error_of([&] { compile_gbnf(refusal.first); }), testing::HasSubstr(refusal.second));
  }
}

/// A part of a rule in GBNF, and in the syntax of PCRE, which has recursion too.
std::pair<std::string, std::string> random_part(Random& random, int depth) {
  static const std::vector<std::pair<std::string, std::string>> leaves{
      {R"("a")", "a"}, {R"("bé")", "bé"}, {"[ab]", "[ab]"}, {"[^a]{0,2}", "[^a]{0,2}"},
      {R"("")", ""},   {"root", "(?1)"},  {"other", "(?2)"}};
  if (depth == 0) return leaves[random.between(0, std::ssize(leaves) - 1)];
  const auto left = random_part(random, random.between(0, depth - 1));
  const auto right = random_part(random, random.between(0, depth - 1));
  const std::string_view joint = random.chance() ? "|" : "";
  const std::string_view count = std::array{"", "", "*", "+", "?", "{2}"}[random.between(0, 5)];
  return {fmt::format("({} {} {}){}", left.first, joint, right.first, count),
          fmt::format("(?:{}{}{}){}", left.second, joint, right.second, count)};
}

TEST(Gbnf, RandomGrammarsAgreeWithPcre) {
  Random random(5);
  int matches = 0;
  for (int round = 0; round < 300; ++round) {
    const auto root = random_part(random, 3);
    const auto other = random_part(random, 2);
    const std::string source = fmt::format("root ::= {}\nother ::= {}", root.first, other.first);
    const std::string pattern = fmt::format("(?(DEFINE)({})({}))^(?1)$", root.second, other.second);
    std::optional<text::Grammar> grammar;
    try {
      grammar = compile_gbnf(source);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::ContainsRegex("left-recursive|matches no text")) << source;
      continue;
    }
    for (const std::string& text : all_texts({"a", "b", "é"}, 3)) {
      const bool is_match = is_found(pattern, text);
      matches += is_match ? 1 : 0;
      ASSERT_EQ(accepts(*grammar, tokenize_randomly(text, random)), is_match) << text << " for " << source;
    }
  }
  EXPECT_GT(matches, 500);
}

}  // namespace
}  // namespace pestle::test
