#include <fmt/core.h>

#include "support/helpers.hpp"
#include "text/grammar/helpers.hpp"

namespace pestle::test {
namespace {

text::Grammar compile_regex(std::string_view pattern) {
  text::GrammarBudget budget;
  return text::Grammar::regex(pattern, "regex", budget);
}

TEST(Regex, MatchesTheWholeReplyAsPlainText) {
  check_texts(compile_regex(R"(yes|no)"), {"yes", "no"}, {"", "yesno", " no", R"("no")"});
  check_texts(compile_regex(R"("\\[^a]\n日+)"), {"\"\\\t\n日", "\"\\😀\n日日"},
              {"\"\\a\n日", "\"\\\xff\n日"});
  check_texts(compile_regex(""), {""}, {"a"});
  check_texts(compile_regex("^[a-z ]{0,3}$"), {"", "a b"}, {"abcd", "a\n"});
}

TEST(Regex, ReadsPythonsSyntax) {
  check_texts(compile_regex(R"((?P<year>\d{4})(?#no day)-\d{,2}\Z)"), {"2024-", "2024-12"}, {"2024-123"});
  check_texts(compile_regex(R"([]a][^]]\U0001F600)"), {"]b😀"}, {"a]😀"});
  check_texts(compile_regex("(?i)é[^b](?-i:c)"), {"ÉAc", "éac"}, {"éBc", "éaC"});
  check_texts(compile_regex("(?s:.)."), {"\na"}, {"a\n"});
}

TEST(Regex, RefusesWithLineAndColumn) {
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"é(a|b", "regex: line 1, column 2: a ')' is missing"},
           {"a\nb)", "line 2, column 2: a ')' closes nothing"},
           {"(?P<n>a)(?P=n)", "column 9: a backreference"},
           {"a++", "a possessive quantifier"},
           {"a\xff", "column 2: it is not valid UTF-8"},
           {"a(?=b)c", "matches no text"},
           {std::string(100'000, '('), "column 65: groups nest deeper"},
           {"((a{999}){999}){999}", "limit of 4000000 steps"}}) {
    EXPECT_THAT(error_of([&] { compile_regex(refusal.first); }), testing::HasSubstr(refusal.second));
  }
}

/// Each `@` stands for another expression.
std::string random_regex(Random& random, int depth) {
  static const std::vector<std::string> leaves{"a", "b", "é", "[ab]", "[^a]", ".", "", "^", "$"};
  static const std::vector<std::string> branches{"@@",     "@@@",        "(?:@|@)", "(?:@)*", "(?:@)+",
                                                 "(?:@)?", "(?:@){2,3}", "(?=@)@",  "(?!@)@"};
  const std::vector<std::string>& pool = depth > 0 ? branches : leaves;
  std::string text;
  for (const char byte : pool[random.between(0, std::ssize(pool) - 1)])
    text += byte == '@' ? random_regex(random, random.between(0, depth - 1)) : std::string(1, byte);
  return text;
}

TEST(Regex, RandomExpressionsAgreeWithPcre) {
  Random random(4);
  int matches = 0;
  for (int round = 0; round < 300; ++round) {
    const std::string pattern = random_regex(random, 4);
    const std::string whole = fmt::format("^(?:{})$", pattern);
    // The other alternative keeps the language from being empty.
    const text::Grammar grammar = compile_regex(pattern + "|z{9}");
    for (const std::string& text : all_texts({"a", "b", "é"}, 3)) {
      const bool is_match = is_found(whole, text);
      matches += is_match ? 1 : 0;
      ASSERT_EQ(accepts(grammar, tokenize_randomly(text, random)), is_match) << text << " for " << pattern;
    }
    const std::optional<std::string> reply = random_reply(grammar, random);
    ASSERT_TRUE(!reply || is_found(whole + "|^z{9}$", *reply)) << *reply << " for " << pattern;
  }
  EXPECT_GT(matches, 500);
}

}  // namespace
}  // namespace pestle::test
