#include "text/dialects/reply_parser.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "text/dialects/known_forms.hpp"

namespace pestle::text {
namespace {

ReplySyntax with_calls(const CallForm& own) {
  ReplySyntax syntax{.form = {.calls = common_calls()}, .tools = {"f", "g"}};
  syntax.form.calls.insert(syntax.form.calls.begin(), own);
  return syntax;
}

ReplySyntax with(ReplySyntax syntax, bool ReplySyntax::* flag) {
  syntax.*flag = true;
  return syntax;
}

const ReplySyntax plain;
const ReplySyntax hermes = with_calls(hermes_calls());
const ReplySyntax llama3 = with_calls(llama3_calls());
const ReplySyntax tagged_calls = [] {
  ReplySyntax syntax = with_calls({.openings = {{"<tool_call>\n<function={name}>"}},
                                   .arguments = ArgumentSyntax::tagged,
                                   .tags = {"\n<parameter=", ">\n", ">\n", "\n</parameter>"},
                                   .closing = "\n</function>\n</tool_call>"});
  syntax.parameters = {R"({"properties": {"zip": {"type": "string"}, "n": {"type": ["integer", "null"]}}})"};
  return syntax;
}();

/// The reply as `[reasoning]text`, and then `|name arguments` for each call.
std::string parse_pieces(const ReplySyntax& syntax, const std::vector<std::string_view>& pieces,
                         ReplyStart start) {
  ReplyParser parser(std::make_shared<ReplySyntax>(syntax), start);
  Update all;
  for (std::size_t i = 0; i <= pieces.size(); ++i) {
    ReplyParser::Updates updates(1);
    i < pieces.size() ? parser.push(pieces[i], updates) : parser.finish(updates);
    for (const Update& update : updates) {
      all.reasoning += update.reasoning;
      all.text += update.text;
      for (const ToolCallPiece& piece : update.tool_calls) {
        if (!piece.name.empty()) all.tool_calls.push_back({.name = piece.name});
        EXPECT_EQ(piece.call + 1, std::ssize(all.tool_calls));
        all.tool_calls.back().arguments += piece.arguments;
      }
    }
  }
  for (const ToolCallPiece& call : all.tool_calls) all.text += "|" + call.name + " " + call.arguments;
  return all.reasoning.empty() ? all.text : "[" + all.reasoning + "]" + all.text;
}

std::string parse(const ReplySyntax& syntax, std::string_view reply, ReplyStart start = ReplyStart::open) {
  return parse_pieces(syntax, {reply}, start);
}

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
  EXPECT_EQ(parse(plain, "\nhm</think>Yes</think>", ReplyStart::thinking), "[hm]Yes</think>");
  EXPECT_EQ(parse(plain, "<think>hm</think>Yes", ReplyStart::thinking), "[hm]Yes");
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
    EXPECT_EQ(parse(with(llama3, &ReplySyntax::unmixed), text), text);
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
  const auto read = [](const ReplySyntax& syntax, std::string_view text) {
    ReplyParser::Updates updates(1);
    ReplyParser(std::make_shared<ReplySyntax>(syntax), ReplyStart::open).push(text, updates);
    return updates.back();
  };
  const Update update = read(hermes, R"(<tool_call>{"name": "f", "arguments": {"a": "b)");
  ASSERT_EQ(update.tool_calls.size(), 1);
  EXPECT_EQ(update.tool_calls[0].arguments, R"({"a": "b)");
  EXPECT_EQ(read(llama3, R"({"age": 3)").text, R"({"age": 3)");
  EXPECT_EQ(read(tagged_calls, "<tool_call><function=f><parameter=zip>\n02").tool_calls.at(0).arguments,
            R"({"zip": "02)");
}

TEST(ReplyParser, TakesTheTypesOfUnquotedArgumentsFromTheSchema) {
  const auto argument = [](const std::string& key, const std::string& value) {
    return parse(tagged_calls, "<tool_call>\n<function=f>\n<parameter=" + key + ">\n" + value +
                                   "\n</parameter>\n</function>\n</tool_call>");
  };
  EXPECT_EQ(argument("zip", "02134"), R"(|f {"zip": "02134"})");
  EXPECT_EQ(argument("zip", "true"), R"(|f {"zip": "true"})");
  EXPECT_EQ(argument("zip", "  \"a\"\n\n"), R"(|f {"zip": "  \"a\"\n\n"})");
  EXPECT_EQ(argument("zip", "a</parameter>b"), R"(|f {"zip": "a</parameter>b"})");
  EXPECT_EQ(argument("n", "12"), R"(|f {"n": 12})");
  EXPECT_EQ(argument("n", "None"), R"(|f {"n": null})");
  EXPECT_EQ(argument("n", "many"), R"(|f {"n": "many"})");
  EXPECT_EQ(argument("other", "{'a': [True]}"), R"(|f {"other": {"a": [true]}})");
}

TEST(ReplyParser, FindsAnArgumentsTypeInAnyPartOfTheSchema) {
  for (const char* schema :
       {R"({"anyOf": [{"properties": {"n": {}}}, {"properties": {"zip": {"type": "string"}}}]})",
        R"({"allOf": [{"$ref": "#/a"}], "a": {"properties": {"zip": {"enum": ["12"]}}}})",
        R"({"additionalProperties": {"type": "string"}})"}) {
    ReplySyntax syntax = tagged_calls;
    syntax.parameters = {schema};
    EXPECT_EQ(parse(syntax, "<tool_call><function=f><parameter=zip>12</parameter></function>"),
              R"(|f {"zip": "12"})")
        << schema;
  }
}

TEST(ReplyParser, ReadsStringsOfSeveralLines) {
  EXPECT_EQ(parse(hermes, "<tool_call>{\"name\": \"f\", \"arguments\": {\"a\":\n\"b\n\tc\"}}"),
            "|f {\"a\":\n\"b\\n\\tc\"}");
  EXPECT_EQ(parse(hermes, "<|tool_call_start|>[f(a=\"\"\"x(\"y\")\nz\"\"\", b='''''', c=\"\")]"),
            R"json(|f {"a": "x(\"y\")\nz", "b": "", "c": ""})json");
}

TEST(ReplyParser, ReadsPythonStringsWhoseQuotesAreNotEscaped) {
  EXPECT_EQ(parse(hermes, R"py(<|tool_call_start|>[f(a="print("x", y["z"])", b="c"), g(a="d")])py"),
            R"py(|f {"a": "print(\"x\", y[\"z\"])", "b": "c"}|g {"a": "d"})py");
}

TEST(ReplyParser, ReadsCommonFormsThatTheTemplateDoesNotWrite) {
  EXPECT_EQ(parse(hermes, R"([TOOL_CALLS]f[ARGS]{"a":1}[TOOL_CALLS]g[ARGS]{})"), R"(|f {"a":1}|g {})");
  EXPECT_EQ(parse(hermes, R"(<|tool_call|>[{"name":"f","arguments":{}}, {"name":"g"}])"), "|f {}|g {}");
  EXPECT_EQ(parse(hermes, R"(<|tool_call_start|>[f(a=1, b='it\'s', c=None), g()]<|tool_call_end|>)"),
            R"(|f {"a": 1, "b": "it's", "c": null}|g {})");
}

TEST(ReplyParser, TakesCallsThatEndUnclosedThinking) {
  const std::string call = R"(<tool_call>{"name": "f"}</tool_call>)";
  EXPECT_EQ(parse(hermes, "<think>So:\n" + call), "[So:]|f {}");
  EXPECT_EQ(parse(hermes, call + "<think>So:" + call), "[So:]|f {}|f {}");
  EXPECT_EQ(parse(hermes, "<think>Not " + call + " yet"), "[Not " + call + " yet]");
}

TEST(ReplyParser, KeepsTheOrderOfTextAndCalls) {
  ReplyParser::Updates updates(1);
  ReplyParser(std::make_shared<ReplySyntax>(hermes), ReplyStart::open)
      .push(R"(One.<tool_call>{"name": "f"}</tool_call>Two.)", updates);
  ASSERT_EQ(updates.size(), 2);
  EXPECT_EQ(updates[0].text + updates[0].tool_calls.at(0).name + updates[1].text, "One.fTwo.");
}

TEST(ReplyParser, CanStopAtOneCallOrAtText) {
  const std::string call = R"(<tool_call>{"name": "f"}</tool_call>)";
  EXPECT_EQ(parse(with(hermes, &ReplySyntax::single_call), call + call + "more"), "|f {}");
  EXPECT_EQ(parse(with(hermes, &ReplySyntax::unmixed), "\"" + call), "\"" + call);
  EXPECT_EQ(parse(with(hermes, &ReplySyntax::unmixed), call + "\n" + call + " <b>" + call), "|f {}|f {}");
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
                                                          "<tool_call><function=f>",
                                                          "<parameter=zip>",
                                                          "</parameter>",
                                                          "[TOOL_CALLS]g[ARGS]",
                                                          "<|tool_call_start|>[f(a=",
                                                          R"({"name": "f", )",
                                                          R"("arguments": {"a": )",
                                                          R"("parameters": {})",
                                                          "1}}",
                                                          R"({"name": "g"})"});
  std::mt19937 random(1);
  int replies_with_calls = 0;
  for (int trial = 0; trial < 6000; ++trial) {
    std::string reply;
    for (auto count = random() % 12; count > 0; --count) reply += parts[random() % parts.size()];
    std::vector<std::string_view> pieces;
    for (std::size_t cut = 0; cut < reply.size(); cut += pieces.back().size()) {
      pieces.push_back(std::string_view(reply).substr(cut, random() % 6));
    }
    const ReplySyntax& syntax = *std::array{&plain, &hermes, &llama3, &tagged_calls}[trial % 4];
    const ReplyStart start = random() % 4 == 0 ? ReplyStart::thinking : ReplyStart::open;
    const std::string whole = parse(syntax, reply, start);
    ASSERT_EQ(parse_pieces(syntax, pieces, start), whole) << reply;

    const bool called = whole.find("|f ") != std::string::npos || whole.find("|g ") != std::string::npos;
    replies_with_calls += static_cast<int>(called);
    if (!called && start == ReplyStart::open && reply.find("<think>") == std::string::npos) {
      ASSERT_EQ(whole, reply);
    }
  }
  EXPECT_GT(replies_with_calls, 30);
}

}  // namespace
}  // namespace pestle::text
