// Templates, type ids and truncation. The expected values are those of the `tokenizers` library.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <random>

#include "support/helpers.hpp"
#include "text/tokenizer/shared_text.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {
namespace {

using test::error_of;
using test::TemporaryFolder;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr TokenId cls = 1;
constexpr TokenId sep = 2;
constexpr TokenId a = 3;
constexpr TokenId b = 4;

Tokenizer bert(std::string_view config = "{}", bool lowercase = false) {
  const TemporaryFolder folder;
  folder.write("vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\nb\n##a\n");
  folder.write("tokenizer_config.json", config);
  return Tokenizer::load(folder.path(), lowercase);
}

/// `fields` are further members of tokenizer.json.
Tokenizer with(std::string_view fields) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", fmt::format(R"({{"pre_tokenizer": {{"type": "WhitespaceSplit"}}, {},
      "model": {{"type": "WordPiece", "vocab": {{"x": 0, "c": 1, "s": 2, "a": 3, "b": 4}}}}}})",
                                             fields));
  return Tokenizer::load(folder.path());
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

TEST(EncoderInput, FollowsBertsTemplates) {
  const EncoderInput single = bert().encode_for_encoder("a b", std::nullopt, 4);
  EXPECT_THAT(single.ids, ElementsAre(cls, a, b, sep));
  EXPECT_THAT(single.types, ElementsAre(0, 0, 0, 0));
  EXPECT_FALSE(single.truncated);
  const EncoderInput pair = bert().encode_for_encoder("a", "b", SIZE_MAX);
  EXPECT_THAT(pair.ids, ElementsAre(cls, a, sep, b, sep));
  EXPECT_THAT(pair.types, ElementsAre(0, 0, 0, 1, 1));
  EXPECT_THAT(bert().encode_for_encoder("", "", 3).ids, ElementsAre(cls, sep, sep));
}

TEST(EncoderInput, FollowsOtherPostProcessors) {
  const auto pair = [](std::string_view step) {
    return with(fmt::format(R"("post_processor": {})", step)).encode_for_encoder("a", "b", 9);
  };
  const EncoderInput roberta = pair(R"({"type": "RobertaProcessing", "cls": ["c", 1], "sep": ["s", 2]})");
  EXPECT_THAT(roberta.ids, ElementsAre(cls, a, sep, sep, b, sep));
  EXPECT_THAT(roberta.types, Each(0));
  EXPECT_THAT(pair("null").types, ElementsAre(0, 1));
  const EncoderInput reversed = pair(R"({"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}],
      "pair": [{"Sequence": {"id": "B", "type_id": 2}}, {"SpecialToken": {"id": "two", "type_id": 1}},
               {"Sequence": {"id": "A", "type_id": 0}}], "special_tokens": {"two": {"ids": [2, 1]}}})");
  EXPECT_THAT(reversed.ids, ElementsAre(b, sep, cls, a));
  EXPECT_THAT(reversed.types, ElementsAre(2, 1, 1, 0));
  EXPECT_THAT(
      error_of([&] { pair(R"({"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}]})"); }),
      HasSubstr("no template for a pair"));
}

TEST(EncoderInput, CutsTheLongerTextFirst) {
  // The limit, the two lengths, and what is kept of each.
  constexpr auto cases = std::to_array<std::array<int, 5>>({{10, 3, 4, 3, 4},
                                                            {10, 4, 3, 4, 3},
                                                            {10, 5, 5, 3, 4},
                                                            {10, 6, 5, 4, 3},
                                                            {10, 5, 6, 3, 4},
                                                            {10, 2, 30, 2, 5},
                                                            {10, 30, 2, 5, 2},
                                                            {10, 30, 0, 7, 0},
                                                            {10, 900, 900, 3, 4},
                                                            {10, 901, 900, 4, 3},
                                                            {10, 20, 900, 3, 4},
                                                            {10, 900, 20, 4, 3},
                                                            {11, 30, 20, 4, 4},
                                                            {11, 2, 30, 2, 6},
                                                            {4, 6, 5, 1, 0},
                                                            {4, 5, 5, 0, 1},
                                                            {3, 5, 5, 0, 0}});
  const Tokenizer tokenizer = bert();
  for (const auto& [limit, first, second, first_kept, second_kept] : cases) {
    SCOPED_TRACE(fmt::format("{} and {} in {}", first, second, limit));
    const EncoderInput input =
        tokenizer.encode_for_encoder(repeated("a ", first), repeated("b   ", second), limit);
    EXPECT_EQ(std::ranges::count(input.ids, a), first_kept);
    EXPECT_EQ(std::ranges::count(input.ids, b), second_kept);
    EXPECT_EQ(input.truncated, first + second + 3 > limit);
  }
  EXPECT_THAT(error_of([&] { tokenizer.encode_for_encoder("a", "b", 2); }), HasSubstr("the 3 tokens"));
}

TEST(EncoderInput, KeepsTheStartOfTheWholeTextsIds) {
  const std::string text = repeated("a                b c s a b ", 40);
  for (const Tokenizer& tokenizer :
       {bert(), with(R"("added_tokens": [{"content": "a                b"}])"),
        with(R"("normalizer": {"type": "Replace", "pattern": {"Regex": "a +b"}, "content": "x"})")}) {
    const std::vector<TokenId> whole = tokenizer.encode(text, {.add_special_tokens = false});
    const auto added = std::ssize(tokenizer.encode(""));
    for (int kept = 0; kept < 100; ++kept) {
      const EncoderInput input = tokenizer.encode_for_encoder(text, std::nullopt, kept + added);
      ASSERT_EQ(std::ssize(input.ids), kept + added);
      EXPECT_TRUE(std::equal(whole.begin(), whole.begin() + kept, input.ids.begin() + added / 2)) << kept;
      EXPECT_TRUE(input.truncated);
    }
  }
}

TEST(EncoderInput, DoesNotTokenizeFarBeyondTheCut) {
  // This tokenizer has no unknown token, so it would fail at the last word.
  const Tokenizer tokenizer = with(R"("decoder": null)");
  const std::string text = repeated("a ", 1000) + "unknown";
  EXPECT_THAT(error_of([&] { tokenizer.encode(text); }), HasSubstr("unk_token"));
  EXPECT_THAT(tokenizer.encode_for_encoder(text, std::nullopt, 2).ids, ElementsAre(a, a));
  EXPECT_THAT(tokenizer.encode_for_encoder(text, "b b b b", 3).ids, ElementsAre(a, a, b));
}

TEST(EncoderInput, CanLoseItsStartInstead) {
  EXPECT_THAT(bert(R"({"truncation_side": "left"})")
                  .encode_for_encoder(repeated("a ", 99) + "b", std::nullopt, 4)
                  .ids,
              ElementsAre(cls, a, b, sep));
}

/// With no pre-tokenizer, so that a whole text is one word.
Tokenizer merging(std::string_view config) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", R"({"model": {"type": "BPE", "merges": ["a b", "a a", "aa aa"],
      "vocab": {"a": 0, "b": 1, " ": 2, "ab": 3, "aa": 4, "aaaa": 5}}})");
  folder.write("tokenizer_config.json", config);
  return Tokenizer::load(folder.path());
}

TEST(SharedText, GivesTheIdsOfTheWholeText) {
  constexpr std::string_view from_left = R"({"truncation_side": "left"})";
  for (const Tokenizer& tokenizer : {bert(), bert(from_left), merging("{}"), merging(from_left)}) {
    for (const std::string& start : {std::string("b a"), repeated("a", 2400), repeated("a", 2403),
                                     repeated("b a ", 600) + "a", "b a" + repeated(" ", 2400)}) {
      const SharedText shared(tokenizer, start);
      for (const std::string& rest : {std::string(), std::string("b a"), "aaa" + repeated(" b", 40)}) {
        for (const std::size_t most : {20, 3000}) {
          const EncoderInput expected = tokenizer.encode_for_encoder(start + rest, std::nullopt, most);
          const EncoderInput input = shared.followed_by(rest, most);
          EXPECT_EQ(input.ids, expected.ids) << start.size() << " " << rest << " " << most;
          EXPECT_EQ(input.truncated, expected.truncated);
        }
        EXPECT_EQ(shared.paired_with(rest, 20).ids, tokenizer.encode_for_encoder(start, rest, 20).ids);
      }
    }
  }
}

Tokenizer of_steps(std::string_view pre_tokenizer, std::string_view model, std::string_view config) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json",
               fmt::format(R"({{"pre_tokenizer": {}, "model": {}}})", pre_tokenizer, model));
  folder.write("tokenizer_config.json", config);
  return Tokenizer::load(folder.path());
}

/// Runs of a few pieces. Long ones are what lets a text's end change ids that are far from it.
std::string random_runs(std::mt19937& random, std::size_t least_bytes) {
  constexpr std::array<std::string_view, 10> pieces{"a", "a", "a", "b", "ab", " ", "a ", ".", "\x01", "é"};
  constexpr std::array<int, 5> longest{1, 3, 100, 1100, 2500};
  std::string text;
  while (text.size() < least_bytes) {
    const std::string_view piece = pieces[random() % pieces.size()];
    const int most = longest[random() % (least_bytes > 100 ? longest.size() : 3)];
    text += repeated(piece, most - static_cast<int>(random() % (most / 4 + 1)));
  }
  return text;
}

TEST(SharedText, GivesTheIdsOfTheWholeTextForRandomRuns) {
  constexpr std::string_view unigram = R"({"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["▁", -2],
      ["a", -3], ["b", -3], ["aa", -3.5], ["aaa", -3.75], ["ab", -3.1], ["ba", -3.2], ["▁a", -2.5]]})";
  constexpr std::string_view bpe =
      R"({"type": "BPE", "merges": ["a b", "a a", "aa aa", "b a", "▁ a", "ab ab"],
      "vocab": {"a": 0, "b": 1, "▁": 2, "ab": 3, "aa": 4, "aaaa": 5, "ba": 6, "▁a": 7, "abab": 8, ".": 9}})";
  constexpr std::string_view words = R"({"type": "Metaspace", "replacement": "▁"})";
  constexpr std::string_view one_word = R"({"type": "Metaspace", "replacement": "▁", "split": false})";
  std::mt19937 random(1);
  for (const std::string_view config : {"{}", R"({"truncation_side": "left"})"}) {
    int kind = 0;
    for (const Tokenizer& tokenizer :
         {bert(config), of_steps(words, unigram, config), of_steps(one_word, unigram, config),
          of_steps(words, bpe, config), of_steps(one_word, bpe, config)}) {
      for (int round = 0; round < 20; ++round) {
        const SharedText shared(tokenizer, random_runs(random, SharedText::short_bytes + 1));
        for (const std::size_t most : {20, 10'000}) {
          const std::string rest = random_runs(random, random() % 6);
          const EncoderInput expected =
              tokenizer.encode_for_encoder(shared.text() + rest, std::nullopt, most);
          const EncoderInput input = shared.followed_by(rest, most);
          EXPECT_TRUE(input.ids == expected.ids) << config << " kind " << kind << " round " << round;
          EXPECT_EQ(input.truncated, expected.truncated);
        }
      }
      ++kind;
    }
  }
}

TEST(SharedText, CountsTheLettersOfAWordThatStartsBeforeItsTail) {
  const std::string start = repeated("a", 95) + repeated("\x01", 2400) + "aaa";
  EXPECT_THAT(SharedText(bert(), start).followed_by("aaa", 200).ids, ElementsAre(cls, 0, sep));
}

TEST(EncoderInput, CanBeLowercasedWithItsSpecialTokensIntact) {
  constexpr std::string_view cased = R"({"do_lower_case": false})";
  EXPECT_THAT(bert(cased).encode("A[SEP]"), ElementsAre(cls, 0, sep, sep));
  EXPECT_THAT(bert(cased, true).encode("A[SEP]"), ElementsAre(cls, a, sep, sep));
}

}  // namespace
}  // namespace pestle::text
