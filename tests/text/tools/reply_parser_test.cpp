#include "text/tools/reply_parser.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace pestle::text {
namespace {

const ReplySyntax plain;
const ReplySyntax hermes{.tools = {"f", "g"}};
const ReplySyntax llama3{.tools = {"f", "g"}, .form = CallForm::llama3};

/// The reply as `[reasoning]text`, and then `|name arguments` for each call.
std::string parse_pieces(const ReplySyntax& syntax, const std::vector<std::string_view>& pieces) {
  ReplyParser parser(syntax);
  std::string reasoning;
  std::string text;
  std::vector<std::string> calls;
  for (std::size_t i = 0; i <= pieces.size(); ++i) {
    Update update;
    i < pieces.size() ? parser.push(pieces[i], update) : parser.finish(update);
    reasoning += update.reasoning;
    text += update.text;
    for (const ToolCallPiece& piece : update.tool_calls) {
      if (!piece.name.empty()) calls.push_back("|" + piece.name + " ");
      EXPECT_EQ(piece.call + 1, std::ssize(calls));
      calls.back() += piece.arguments;
    }
  }
  for (const std::string& call : calls) text += call;
  return reasoning.empty() ? text : "[" + reasoning + "]" + text;
}

std::string parse(const ReplySyntax& syntax, std::string_view reply) { return parse_pieces(syntax, {reply}); }

TEST(ReplyParser, LeavesPlainTextAsItIs) {
  for (const char* text :
       {"", " ", " a \n", "1 < 2 <<th <tool_cal", "a <think>b</think>", "</tool_call>", "a; b",
        R"({"name": "Ann", "parameters": {}})", R"( {"a": 1} )", "{", R"({"name": "f)"}) {
    for (const ReplySyntax& syntax : {plain, hermes, llama3}) EXPECT_EQ(parse(syntax, text), text);
  }
}

TEST(ReplyParser, SeparatesThinking) {
  EXPECT_EQ(parse(plain, "\n<think>\na < b\n\nc\n</think>\n\nYes. "), "[a < b\n\nc]Yes. ");
  EXPECT_EQ(parse(plain, "<think>\n\n</think>\n\nYes"), "Yes");
  EXPECT_EQ(parse(plain, "<think>cut </thi"), "[cut </thi]");
  EXPECT_EQ(parse({.starts_thinking = true}, "\nhm</think>Yes</think>"), "[hm]Yes</think>");
  EXPECT_EQ(parse({.starts_thinking = true}, "<think>hm</think>Yes"), "[hm]Yes");
  EXPECT_EQ(parse(hermes, R"(<think><tool_call>{"name":"f"}</think><tool_call>{"name":"g"})"),
            R"([<tool_call>{"name":"f"}]|g {})");
}

TEST(ReplyParser, ReadsHermesCalls) {
  const std::string call = "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": [1, {}]}}\n</tool_call>";
  EXPECT_EQ(parse(hermes, call + "\n" + call + "\n"), R"(|f {"a": [1, {}]}|f {"a": [1, {}]})");
  EXPECT_EQ(parse(hermes, "Wait.\n" + call), R"(Wait.|f {"a": [1, {}]})");
  EXPECT_EQ(parse(hermes, "Wait.\n" + call + "\nDone."), "Wait.\nDone.|f {\"a\": [1, {}]}");
  EXPECT_EQ(parse(plain, call), call);
  EXPECT_EQ(parse(hermes, R"({"name": "f", "arguments": {}})"), R"({"name": "f", "arguments": {}})");
}

TEST(ReplyParser, ReadsACallHoweverItsMembersAreWritten) {
  const auto tagged = [](const std::string& call) {
    return parse(hermes, "<tool_call>" + call + "</tool_call>");
  };
  EXPECT_EQ(tagged(R"({"arguments": {"name": "x"}, "type": "function", "name": "\u0067"})"),
            R"(|g {"name": "x"})");
  EXPECT_EQ(tagged(R"({"name":"f","arguments":{"a":"\\\"}</tool_call>\\"}})"),
            R"(|f {"a":"\\\"}</tool_call>\\"})");
  EXPECT_EQ(tagged(R"({"name": "f", "arguments": "{\"a\": 1}"})"), R"(|f {"a": 1})");
  EXPECT_EQ(tagged(R"({"name": "f", "arguments": null})"), "|f {}");
  EXPECT_EQ(tagged(R"({"name": "f"} {"name": "g"})"), "|f {}|g {}");
  EXPECT_EQ(tagged(R"({"name": "undeclared"})"), "|undeclared {}");
}

TEST(ReplyParser, LosesNoMemberOfACall) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"name": "f", "arguments": {"a": 1}, "b": [2, {}]})", R"(|f {"a": 1, "b": [2, {}]})"},
      {R"({"b": 2, "name": "f", "arguments": { }, "c": "}"})", R"(|f { "b": 2, "c": "}"})"},
      {R"({"name": "f", "arguments": "{\"a\": 1} ", "b":2})", R"(|f {"a": 1, "b": 2})"},
      {R"({"name": "f", "name": "Ann", "type": "cat", "id": 7})",
       R"(|f {"name": "Ann", "type": "cat", "id": 7})"},
      {R"({"name": "f", "arguments": {}, "parameters": {"a": 1}})", R"(|f {"parameters": {"a": 1}})"},
      {R"({"id": 7, "name": "f", "arguments": {"a": 1}, "a": 2})", R"("id": 7, "a": 2|f {"a": 1})"},
      {R"({"name": "f", "arguments": {"a": 1}, "b": 2)", R"(|f {"a": 1, "b": 2)"},
  };
  for (const auto& [call, read] : cases)
    EXPECT_EQ(parse(hermes, "<tool_call>" + call + "</tool_call>"), read);
  EXPECT_EQ(parse(llama3, R"({"name": "f", "parameters": {"a": 1}, "b": 2})"), R"(|f {"a": 1, "b": 2})");
  EXPECT_EQ(parse(llama3, R"({"name": "f", "parameters": {}, "b": "cu)"), R"(|f {"b": "cu)");
}

TEST(ReplyParser, ReadsLlamaCalls) {
  const std::string call = R"({"name": "f", "parameters": {"a": 1}})";
  EXPECT_EQ(parse(llama3, call), R"(|f {"a": 1})");
  EXPECT_EQ(parse(llama3, "<|python_tag|>" + call + "; " + call), R"(|f {"a": 1}|f {"a": 1})");
  EXPECT_EQ(parse(llama3, R"( {"type": "function", "name": "g", "parameters": {}})"), "|g {}");
  EXPECT_EQ(parse(llama3, "Such as " + call), "Such as " + call);
}

TEST(ReplyParser, DoesNotTakeOtherJsonForACall) {
  for (const char* text :
       {R"({"name": "f", "age": 3})", R"({"name": "f"})", R"({"name": "f", "type": "cat"})",
        R"({"name": "f", "age": 3, "parameters": {}})"}) {
    EXPECT_EQ(parse(llama3, text), text);
    EXPECT_EQ(parse({.tools = {"f"}, .form = CallForm::llama3, .unmixed = true}, text), text);
  }
}

TEST(ReplyParser, DropsStrayBracketsAfterACall) {
  const std::string call = R"({"name":"f","arguments":{"x":"1"})";
  for (const char* end : {"}}", "}\n}}", "]}", "},"}) {
    EXPECT_EQ(parse(hermes, "<tool_call>" + call + end + "</tool_call>"), R"(|f {"x":"1"})");
    EXPECT_EQ(parse(llama3, call + end), R"(|f {"x":"1"})");
  }
}

TEST(ReplyParser, KeepsIndentationAfterMarkup) {
  EXPECT_EQ(parse(plain, "<think>\n  a\n</think> \n \n    code\n    more"), "[  a]    code\n    more");
  EXPECT_EQ(parse(plain, "<think>\n  </think> Yes"), "Yes");
  EXPECT_EQ(parse(hermes, "<tool_call>{\"name\": \"f\"}\n  </tool_call>\n\tcode"), "\tcode|f {}");
  EXPECT_EQ(parse(hermes, "<think></think>\n  <tool_call>{\"name\": \"f\"}</tool_call>\n  "), "|f {}");
}

TEST(ReplyParser, KeepsABrokenCallAsText) {
  for (const char* text : {"<tool_call>", "a <tool_call>\n{\"na", "<tool_call>f(1)</tool_call>",
                           R"(<tool_call>{"arguments": {"a": 1}}</tool_call>)", R"(<tool_call>{"name": 5})",
                           R"(<tool_call>{"name": "f", "arguments": [1]})", "<|python_tag|>print(1)"}) {
    EXPECT_EQ(parse(hermes, text), text);
  }
  EXPECT_EQ(parse(hermes, R"(<tool_call><tool_call>{"name":"f"})"), "<tool_call>|f {}");
}

TEST(ReplyParser, KeepsWhatThereIsOfArgumentsThatBreakOff) {
  const std::string start = R"(<tool_call>{"name": "f", "arguments": {"a": )";
  EXPECT_EQ(parse(hermes, start + "\"b"), R"(|f {"a": "b)");
  EXPECT_EQ(parse(hermes, start + "1</tool_call>ok"), R"(ok|f {"a": 1)");
  EXPECT_EQ(parse(hermes, start + "1}\n</tool_call>"), R"(|f {"a": 1})");
  EXPECT_EQ(parse(hermes, start + "1}}\n</tool_c"), R"(|f {"a": 1})");
}

TEST(ReplyParser, HoldsBackNeitherArgumentsNorOtherJson) {
  Update update;
  ReplyParser(hermes).push(R"(<tool_call>{"name": "f", "arguments": {"a": "b)", update);
  ASSERT_EQ(update.tool_calls.size(), 1);
  EXPECT_EQ(update.tool_calls[0].arguments, R"({"a": "b)");
  ReplyParser(llama3).push(R"({"age": 3)", update);
  EXPECT_EQ(update.text, R"({"age": 3)");
}

TEST(ReplyParser, CanStopAtOneCallOrAtText) {
  const std::string call = R"(<tool_call>{"name": "f"}</tool_call>)";
  EXPECT_EQ(parse({.tools = {"f"}, .single_call = true}, call + call + "more"), "|f {}");
  EXPECT_EQ(parse({.tools = {"f"}, .unmixed = true}, "\"" + call), "\"" + call);
  EXPECT_EQ(parse({.tools = {"f"}, .unmixed = true}, call + "\n" + call + " <b>" + call), "|f {}|f {}");
}

TEST(ReplyParser, GivesTheSameResultHoweverTheTextIsCut) {
  constexpr auto parts = std::to_array<std::string_view>({"<think>",
                                                          "</think>",
                                                          "<tool_call>",
                                                          "</tool_call>",
                                                          "<|python_tag|>",
                                                          "<",
                                                          "</t",
                                                          "{",
                                                          "}",
                                                          "\"",
                                                          "\\",
                                                          ";",
                                                          " ",
                                                          "\n",
                                                          "word",
                                                          R"({"name": "f", )",
                                                          R"("arguments": {"a": )",
                                                          R"("parameters": {})",
                                                          "1}}",
                                                          R"({"name": "g"})"});
  std::mt19937 random(1);
  int with_calls = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string reply;
    for (auto count = random() % 12; count > 0; --count) reply += parts[random() % parts.size()];
    std::vector<std::string_view> pieces;
    for (std::size_t cut = 0; cut < reply.size(); cut += pieces.back().size()) {
      pieces.push_back(std::string_view(reply).substr(cut, random() % 6));
    }
    ReplySyntax syntax = std::array{plain, hermes, llama3}[trial % 3];
    syntax.starts_thinking = random() % 4 == 0;
    const std::string whole = parse(syntax, reply);
    ASSERT_EQ(parse_pieces(syntax, pieces), whole) << reply;

    const bool called = whole.find("|f ") != std::string::npos || whole.find("|g ") != std::string::npos;
    with_calls += static_cast<int>(called);
    if (!called && !syntax.starts_thinking && reply.find("<think>") == std::string::npos) {
      ASSERT_EQ(whole, reply);
    }
  }
  EXPECT_GT(with_calls, 30);
}

}  // namespace
}  // namespace pestle::text
