// What the program cannot show: streaming, literal ranges and malformed files.
#include "text/tokenizer/tokenizer.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <random>
#include <thread>

#include "base/utf8.hpp"
#include "support/helpers.hpp"
#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/stream_decoder.hpp"

namespace pestle::text {
namespace {

using test::error_of;
using test::TemporaryFolder;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Ids = std::vector<TokenId>;
using Pieces = std::vector<std::string>;

Tokenizer load_json(std::string_view json) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", json);
  return Tokenizer::load(folder.path());
}

/// A BPE model without merges whose ids are the positions in `tokens`; `fields` are further members of the
/// file.
Tokenizer load(const Pieces& tokens, std::string_view fields) {
  std::string vocabulary;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    vocabulary += fmt::format(R"({}"{}": {})", id == 0 ? "" : ",", tokens[id], id);
  }
  return load_json(fmt::format(R"({{"model": {{"vocab": {{{}}}, "merges": []}}, {}}})", vocabulary, fields));
}

/// Ids up to 255 are bytes, and 256 is special.
Tokenizer byte_level() {
  Pieces tokens(256);
  for (int byte = 0; byte < 256; ++byte) {
    if (byte == '"' || byte == '\\') tokens[byte] = "\\";
    spell_bytes(std::string(1, static_cast<char>(byte)), tokens[byte]);
  }
  return load(tokens,
              R"("added_tokens": [{"content": "<end>", "special": true}], "decoder": {"type": "ByteLevel"},
                         "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false})");
}

constexpr TokenId special = 256;
constexpr TokenId tea = 257;
constexpr TokenId pot = 258;

Tokenizer llama_style() {
  Pieces tokens;
  tokens.reserve(pot + 1);
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  tokens.insert(tokens.end(), {"<s>", "▁tea", "pot"});
  return load(tokens, R"("added_tokens": [{"content": "<s>", "special": true}],
      "decoder": {"type": "Sequence", "decoders": [
          {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
          {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]})");
}

Pieces bytes_of(const Tokenizer& tokenizer, const Ids& ids) {
  Pieces pieces;
  for (const TokenId id : ids) pieces.push_back(tokenizer.token_bytes(id));
  return pieces;
}

TEST(TokenBytes, AreWhatATokenAddsWithinAText) {
  EXPECT_THAT(bytes_of(byte_level(), {' ', 0xf0, special, 9999, -1}),
              ElementsAre(" ", "\xf0", "<end>", "", ""));
  EXPECT_THAT(bytes_of(llama_style(), {' ', 0xf0, special, tea, pot}),
              ElementsAre(" ", "\xf0", "<s>", " tea", "pot"));
  const auto of = [](std::string_view decoder, const Pieces& tokens) {
    return bytes_of(load(tokens, fmt::format(R"("decoder": {})", decoder)), {0, 1});
  };
  EXPECT_THAT(of(R"({"type": "Metaspace", "replacement": "▁"})", {"▁tea", "pot"}),
              ElementsAre(" tea", "pot"));
  EXPECT_THAT(of(R"({"type": "WordPiece"})", {"tea", "##pot"}), ElementsAre(" tea", "pot"));
  EXPECT_THAT(of(R"({"type": "BPEDecoder"})", {"tea", "pot</w>"}), ElementsAre("tea", "pot "));
}

TEST(TokenBytes, SpecialTokensAreKnown) {
  EXPECT_TRUE(llama_style().is_special(special));
  EXPECT_FALSE(llama_style().is_special(tea));
  EXPECT_FALSE(llama_style().is_special(9999));
}

/// What each push returns, and then what `finish` does.
Pieces stream(const Tokenizer& tokenizer, const Ids& prompt, const Ids& reply) {
  StreamDecoder decoder(tokenizer, prompt);
  Pieces pieces;
  for (const TokenId id : reply) pieces.push_back(decoder.push(id));
  pieces.push_back(decoder.finish());
  return pieces;
}

TEST(StreamDecoder, HoldsAnEmojiUntilItIsWhole) {
  EXPECT_THAT(stream(byte_level(), {}, {0xf0, 0x9f, 0x98, 0x80}), ElementsAre("", "", "", "😀", ""));
  EXPECT_THAT(stream(llama_style(), {}, {0xf0, 0x9f, 0x98, 0x80, pot}),
              ElementsAre("", "", "", "", "😀pot", ""));
}

TEST(StreamDecoder, ReplacesACharacterThatIsCutOff) {
  EXPECT_THAT(stream(byte_level(), {}, {0xf0, 0x9f}), ElementsAre("", "", "\ufffd"));
  EXPECT_THAT(stream(byte_level(), {}, {0xf0, 0x9f, 'a', 0xff}),
              ElementsAre("", "", "\ufffda", "\ufffd", ""));
  EXPECT_THAT(stream(llama_style(), {}, {0xf0, 0x9f}), ElementsAre("", "", "\ufffd\ufffd"));
}

TEST(StreamDecoder, LeavesOutSpecialAndUnusedIds) {
  EXPECT_THAT(stream(byte_level(), {}, {0xc3, special, 9999, -1, 0xa9}),
              ElementsAre("", "", "", "", "é", ""));
}

TEST(StreamDecoder, KeepsTheFirstSpaceOnlyAfterText) {
  const Tokenizer tokenizer = llama_style();
  EXPECT_THAT(stream(tokenizer, {special}, {tea, tea}), ElementsAre("tea", " tea", ""));
  EXPECT_THAT(stream(tokenizer, {pot, special}, {tea}), ElementsAre(" tea", ""));
  EXPECT_THAT(stream(tokenizer, {'\n'}, {tea}), ElementsAre(" tea", ""));
}

TEST(StreamDecoder, ContinuesThePromptWithEveryDecoder) {
  const auto reply = [](const char* word, std::string_view decoder) {
    const Pieces pieces = stream(load({word}, fmt::format(R"("decoder": {})", decoder)), {0}, {0});
    return pieces[0] + pieces[1];
  };
  EXPECT_EQ(reply("tea", "null"), " tea");
  EXPECT_EQ(reply("tea", R"({"type": "WordPiece"})"), " tea");
  EXPECT_EQ(reply("tea</w>", R"({"type": "BPEDecoder"})"), " tea");
  EXPECT_EQ(reply("_tea", R"({"type": "Metaspace", "replacement": "_"})"), " tea");
}

TEST(StreamDecoder, PiecesAreWholeCharactersThatJoinToTheReply) {
  const Ids pool{' ', 'a', 0xc3, 0xa9, 0xe2, 0x82, 0xed, 0xf0, 0x9f, 0xff, special, tea, pot};
  std::mt19937 random(1);
  for (const Tokenizer& tokenizer : {byte_level(), llama_style()}) {
    for (int trial = 0; trial < 2000; ++trial) {
      Ids reply(random() % 9);
      for (TokenId& id : reply) id = pool[random() % pool.size()];
      std::string joined;
      for (const std::string& piece : stream(tokenizer, {}, reply)) {
        ASSERT_EQ(utf8::find_invalid(piece), std::string::npos);
        joined += piece;
      }
      ASSERT_EQ(joined, tokenizer.decode(reply, false));
    }
  }
}

/// Shows the tokens of `marked`, whose parts in braces are literal, with a bar after each.
std::string tokens_of(const Tokenizer& tokenizer, std::string_view marked) {
  std::string text;
  std::vector<ByteRange> literal;
  for (const char letter : marked) {
    if (letter == '{') {
      literal.push_back({text.size(), text.size()});
    } else if (letter == '}') {
      literal.back().end = text.size();
    } else {
      text += letter;
    }
  }
  std::string shown;
  for (const TokenId id : tokenizer.encode(text, {.literal = literal}))
    shown += tokenizer.decode(Ids{id}, true) + "|";
  return shown;
}

const Pieces letters{"<", ">", "s", "t", "x", "é", "f", "i", "!"};

TEST(LiteralRanges, KeepSpecialTokensAsText) {
  const Tokenizer tokenizer = load(letters, R"("added_tokens": [{"content": "<s>", "special": true},
      {"content": "<s>!", "special": true}, {"content": "xx", "special": true}, {"content": "<t>"}])");
  EXPECT_EQ(tokens_of(tokenizer, "<s>{<s>}<s>"), "<s>|<|s|>|<s>|");
  EXPECT_EQ(tokens_of(tokenizer, "<{s}>"), "<|s|>|");
  EXPECT_EQ(tokens_of(tokenizer, "{<s}>"), "<|s|>|");
  EXPECT_EQ(tokens_of(tokenizer, "<{}s>"), "<s>|");
  EXPECT_EQ(tokens_of(tokenizer, "{<t>}"), "<t>|") << "only special tokens stay text";
  EXPECT_EQ(tokens_of(tokenizer, "<s>{!}"), "<s>|!|") << "a user's text must not hide the token before it";
  EXPECT_EQ(tokens_of(tokenizer, "{x}xx"), "x|xx|") << "nor the token after it";
}

TEST(LiteralRanges, FollowTheTextThroughNormalization) {
  const Tokenizer tokenizer = load(letters, R"("normalizer": {"type": "Sequence", "normalizers": [
          {"type": "NFKC"}, {"type": "Lowercase"}, {"type": "Replace", "pattern": {"String": "-"}, "content": ""}]},
      "added_tokens": [{"content": "<s>", "special": true, "normalized": true}, {"content": "<t>", "special": true}])");
  EXPECT_EQ(tokens_of(tokenizer, "＜-S＞"), "<s>|");
  EXPECT_EQ(tokens_of(tokenizer, "{＜-S＞}"), "<|s|>|");
  EXPECT_EQ(tokens_of(tokenizer, "----<s>{ﬁ<s>--}<s><t>{<S>}<S>"), "<s>|f|i|<|s|>|<s>|<t>|<|s|>|<s>|");
  EXPECT_EQ(tokens_of(tokenizer, "<s>{ｅ\u0301}<s>"), "<s>|é|<s>|");
}

TEST(LiteralRanges, DoNotBecomeSpecialTokensInTheModel) {
  for (const bool ignore_merges : {false, true}) {
    const Tokenizer tokenizer = load_json(fmt::format(
        R"({{"model": {{"vocab": {{"<": 0, ">": 1, "<>": 2, "<<": 3, "?": 4}}, "merges": ["< >", "< <"],
                       "unk_token": "?", "ignore_merges": {}}},
            "added_tokens": [{{"content": "<>", "special": true}}, {{"content": "?", "special": true}}]}})",
        ignore_merges));
    EXPECT_EQ(tokens_of(tokenizer, "{<>}<>{<<x}"), "<|>|<>|<<|?|");
  }
}

TEST(LiteralRanges, MustBeSorted) {
  const std::vector<ByteRange> literal{{2, 3}, {0, 1}};
  EXPECT_THAT(error_of([&] { byte_level().encode("tea", {.literal = literal}); }), HasSubstr("sorted"));
}

TEST(Tokenizer, FindsTokensAndCountsIds) {
  const Tokenizer tokenizer = byte_level();
  EXPECT_EQ(tokenizer.find_token("a"), 'a');
  EXPECT_EQ(tokenizer.find_token("<end>"), special);
  EXPECT_EQ(tokenizer.find_token("tea"), std::nullopt);
  EXPECT_EQ(tokenizer.size(), 257);
}

TEST(Tokenizer, GivesTheOffsetOfInvalidText) {
  EXPECT_THAT(error_of([] { byte_level().encode("tea\xc3("); }), HasSubstr("invalid UTF-8 at byte offset 3"));
}

TEST(Tokenizer, WarnsOnceOfAllThatItDrops) {
  Pieces warnings;
  const Observer observer{.on_warning = [&](std::string_view warning) { warnings.emplace_back(warning); }};
  const Tokenizer tokenizer = load({"a"}, R"("pre_tokenizer": {"type": "WhitespaceSplit"})");
  EXPECT_THAT(tokenizer.encode("ab ab c", {.observer = &observer}), ElementsAre(0, 0));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("dropped 3 characters")));
}

TEST(Tokenizer, ServesSeveralThreadsAtOnce) {
  const Tokenizer tokenizer =
      load({"é", "▁"},
           R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\d"}, "behavior": "Removed"})");
  std::string text;
  Ids expected;
  for (int i = 1; i <= 2000; ++i) {
    text += i % 20 == 0 ? "é▁1" : "é▁";
    expected.insert(expected.end(), {0, 1});
  }
  const auto check = [&] { EXPECT_EQ(tokenizer.encode(text), expected); };
  const std::jthread other(check);
  check();
}

TEST(MalformedFile, NamesTheFieldAtFault) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"[]", "must be an object"},
      {"{}", R"("model" is missing)"},
      {R"({"model": {"type": "WordLevel"}})", R"(model.type: "WordLevel" is not supported)"},
      {R"({"model": {"vocab": {"a": 0}}})", R"("WordLevel" is not supported)"},
      {R"({"model": {"type": "WordPiece"}})", R"("vocab" is missing)"},
      {R"({"model": {"type": "Unigram", "vocab": []}})", "model.vocab: must not be empty"},
      {R"({"model": {"vocab": [["a", 0.5], ["b"]]}})", "model.vocab[1]: must be a token and its score"},
      {R"({"model": {"vocab": [["a", 0.5]], "unk_id": 1}})", "model.unk_id: must be less than 1"},
      {R"({"model": {"vocab": [], "merges": []}})", "model.vocab: must be an object"},
      {R"({"model": {"vocab": {"a": -1}, "merges": []}})", "model.vocab.a: must be a token id"},
      {R"({"model": {"vocab": {"a": 4000000000}, "merges": []}})", "model.vocab.a: must be a token id"},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a a a"]}})", "model.merges[0]: must be two tokens"},
      {R"({"model": {"vocab": {"a": 0}, "merges": [["a"]]}})", "model.merges[0]: must be two tokens"},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a a"]}})", R"("aa", which is not in the vocabulary)"},
      {R"({"model": {"vocab": {}, "merges": [], "dropout": 0.1}})", "model.dropout"},
      {R"({"model": {"vocab": {}, "merges": [], "fuse_unk": 1}})", "model.fuse_unk: must be true or false"},
      {R"({"model": {"vocab": {"a": 0)", "line 1"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"},
      {"", "empty"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(error_of([&] { load_json(each.first); }),
                AllOf(HasSubstr("tokenizer.json"), HasSubstr(each.second)));
  }
}

TEST(MalformedFile, NamesTheStepAtFault) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Rot13"}]})",
       R"(normalizer.normalizers[1].type: "Rot13" is not supported)"},
      {R"("pre_tokenizer": {"type": "UnicodeScripts"})", R"("UnicodeScripts" is not supported)"},
      {R"("post_processor": {"type": "Other"})", R"(post_processor.type: "Other")"},
      {R"("decoder": {"type": "CTC"})", R"(decoder.type: "CTC")"},
      {R"("pre_tokenizer": {"type": "Punctuation", "behavior": "Odd"})", R"(behavior: "Odd")"},
      {R"("pre_tokenizer": {"type": "Metaspace", "replacement": ""})", "must be one character"},
      {R"("pre_tokenizer": {"type": "FixedLength", "length": 0})", "must be at least 1"},
      {R"("post_processor": {"type": "TemplateProcessing", "single": []})", "exactly once"},
      {R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"})", "Base64"},
      {R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "//8AAA=="})", "cut off"},
      {R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "BAAAAAAAAAA="})", "damaged"},
      {R"("added_tokens": [{"id": 1}])", R"(added_tokens[0]: "content" is missing)"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(error_of([&] { load({"a"}, each.first).encode("a"); }), HasSubstr(each.second));
  }
}

TEST(MalformedFile, NamesWhatIsWrongWithARegularExpression) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {"(a", "a missing )"},
      {"a)", "an unmatched )"},
      {"[a", "unfinished"},
      {"[z-a]", "backwards"},
      {"*", "nothing to repeat"},
      {R"((a)\\1)", R"(the escape \1)"},
      {R"(\\p{Klingon})", "Klingon"},
      {"(?x)a", "the group (?x"},
      {"a{99999999}", "too big"},
      {std::string(10000, '('), "nesting"},
      {std::string(20000, 'a'), "more than 16384 bytes"},
      {"(?:a|aa)+[bc]", "gave up"},
  };
  for (const auto& each : cases) {
    const std::string step =
        fmt::format(R"("pre_tokenizer": {{"type": "Split", "pattern": {{"Regex": "{}"}}}})", each.first);
    EXPECT_THAT(error_of([&] { load({"a"}, step).encode(std::string(100, 'a')); }),
                AllOf(HasSubstr("pre_tokenizer.pattern.Regex"), HasSubstr(each.second)));
  }
}

TEST(MalformedFile, AnUnknownTokenMustExistOnlyWhenItIsNeeded) {
  const Tokenizer tokenizer =
      load_json(R"({"model": {"vocab": {"a": 0}, "merges": [], "unk_token": "<unk>"}})");
  EXPECT_THAT(tokenizer.encode("a"), ElementsAre(0));
  EXPECT_THAT(error_of([&] { tokenizer.encode("b"); }), HasSubstr(R"(unk_token "<unk>")"));
}

TEST(MalformedFile, UnigramAndWordPieceNeedAnUnknownTokenOnlyForUnknownText) {
  const Tokenizer unigram = load_json(R"({"model": {"vocab": [["a", -1]]}})");
  EXPECT_THAT(unigram.encode("aa"), ElementsAre(0, 0));
  EXPECT_THAT(error_of([&] { unigram.encode("ab"); }), HasSubstr("there is no unk_id"));
  const Tokenizer pieces = load_json(R"({"model": {"type": "WordPiece", "vocab": {"a": 0, "##a": 1}}})");
  EXPECT_THAT(pieces.encode("aa"), ElementsAre(0, 1));
  EXPECT_THAT(error_of([&] { pieces.encode("ab"); }), HasSubstr(R"(unk_token "[UNK]")"));
}

TEST(LiteralRanges, KeepUnigramAndWordPieceFromSpellingASpecialToken) {
  const std::array<ByteRange, 1> all{{{0, 2}}};
  for (const char* model : {R"({"vocab": [["a", -1], ["b", -1], ["ab", 0]]})",
                            R"({"type": "WordPiece", "vocab": {"a": 0, "##b": 1, "ab": 2}})"}) {
    const Tokenizer tokenizer = load_json(
        fmt::format(R"({{"model": {}, "added_tokens": [{{"content": "ab", "special": true}}]}})", model));
    EXPECT_THAT(tokenizer.encode("ab"), ElementsAre(2));
    EXPECT_THAT(tokenizer.encode("ab", {.literal = all}), ElementsAre(0, 1));
  }
}

TEST(Folder, SaysWhatItLacks) {
  const TemporaryFolder folder;
  const auto error = [&] { return error_of([&] { Tokenizer::load(folder.path()); }); };
  EXPECT_THAT(error(), HasSubstr("needs tokenizer.json, or vocab.json and merges.txt"));
  folder.write("tokenizer.model", "");
  EXPECT_THAT(error(), HasSubstr("tokenizer.model: the file is empty"));
  folder.write("vocab.json", R"({"a": 0, "aa": 1})");
  folder.write("merges.txt", "");
  EXPECT_THAT(error(), HasSubstr("merges.txt: the file is empty"));
  folder.write("merges.txt", "#version: 0.2\r\na a\r\na\r\n");
  EXPECT_THAT(error(), HasSubstr("merges.txt: line 3"));
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "CLIPTokenizer"})");
  EXPECT_THAT(error(), HasSubstr(R"("CLIPTokenizer" is not supported)"));
}

TEST(Folder, KeepsTheIdsThatTheConfigurationGives) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", R"({"model": {"vocab": {"a": 0}, "merges": []}})");
  folder.write("tokenizer_config.json",
               R"({"added_tokens_decoder": {"7": {"content": "<x>", "special": true}}})");
  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  EXPECT_THAT(tokenizer.encode("a<x>"), ElementsAre(0, 7));
  EXPECT_EQ(tokenizer.decode(Ids{7, 3, 0}, true), "<x> a");
  EXPECT_EQ(tokenizer.decode(Ids{7, 3, 0}, false), "a");
  EXPECT_EQ(tokenizer.size(), 8);
}

}  // namespace
}  // namespace pestle::text
