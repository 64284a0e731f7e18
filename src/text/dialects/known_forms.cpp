#include "text/dialects/known_forms.hpp"

#include <fmt/core.h>

#include <array>

namespace pestle::text {
namespace {

Envelope named_arguments() { return {.heads = {R"({"name": "{name}", "arguments": )"}}; }

/// Granite 3 and Phi-4. Only the latter closes it.
CallForm listed_calls() {
  return {.openings = {{"<|tool_call|>["}, {"functools[", false}, {"<tool_call>["}},
          .envelope = named_arguments(),
          .next = ", ",
          .closing = "]",
          .ending = "<|/tool_call|>"};
}

CallForm lfm_calls() {
  return {.openings = {{"<|tool_call_start|>[{name}"}},
          .arguments = ArgumentSyntax::python,
          .next = ", {name}",
          .closing = "]<|tool_call_end|>"};
}

CallForm mistral_calls() {
  return {.openings = {{"[TOOL_CALLS]{name}[ARGS]"}, {"[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]"}}};
}

CallForm kimi_calls() {
  Pattern call = "<|tool_call_begin|>functions.{name}:{id}<|tool_call_argument_begin|>";
  call.words[call.find(Slot::id)].text = "0";
  return {.openings = {{Pattern("<|tool_calls_section_begin|>") + call}},
          .next = Pattern("<|tool_call_end|>") + call,
          .closing = "<|tool_call_end|><|tool_calls_section_end|>"};
}

struct Mention {
  std::string_view text;
  CallForm (*form)();
};

constexpr auto mentions = std::to_array<Mention>({{"<tool_call>", hermes_calls},
                                                  {"<|python_tag|>", llama3_calls},
                                                  {"<|tool_call|>", listed_calls},
                                                  {"<|/tool|>", listed_calls},
                                                  {"functools[", listed_calls},
                                                  {"<|tool_calls_section_begin|>", kimi_calls},
                                                  {"<|tool_list_start|>", lfm_calls},
                                                  {"<|tool_call_start|>", lfm_calls},
                                                  {"List of tools: [", lfm_calls},
                                                  {"[AVAILABLE_TOOLS]", mistral_calls},
                                                  {R"("parameters":)", llama3_calls}});

}  // namespace

CallForm hermes_calls() {
  return {.openings = {{"<tool_call>\n"}},
          .envelope = named_arguments(),
          .next = "\n</tool_call>\n<tool_call>\n",
          .closing = "\n</tool_call>"};
}

CallForm llama3_calls() {
  return {.openings = {{"", false}, {"<|python_tag|>"}},
          .envelope = Envelope{
              .arguments_key = "parameters",
              .heads = {R"({"name": "{name}", "parameters": )", R"({"name":"{name}", "parameters": )",
                        R"({"type": "function", "name": "{name}", "parameters": )"}}};
}

std::optional<CallForm> mentioned_calls(std::string_view source) {
  for (const auto& [text, form] : mentions) {
    if (source.find(text) != std::string_view::npos) return form();
  }
  return std::nullopt;
}

std::vector<CallForm> common_calls() {
  // With no marker at all, JSON is more likely an answer.
  CallForm marked = llama3_calls();
  marked.openings.erase(marked.openings.begin());
  return {hermes_calls(), marked, listed_calls(), lfm_calls(), mistral_calls()};
}

std::optional<ReplyForm> harmony_form(std::string_view source) {
  for (const std::string_view tag : {"<|channel|>", "<|message|>", "functions."}) {
    if (source.find(tag) == std::string_view::npos) return std::nullopt;
  }
  CallForm calls;
  // The model names the function after the channel, and the template before it.
  for (const std::string_view type : {" <|constrain|>json", " <|constrain|> json", " json", " code", ""}) {
    for (const std::string_view channel : {"commentary", "analysis"}) {
      for (const std::string& header : {fmt::format("<|channel|>{} to=functions.{{name}}", channel),
                                        fmt::format(" to=functions.{{name}}<|channel|>{}", channel)})
        calls.openings.push_back({Pattern(fmt::format("{}{}<|message|>", header, type))});
    }
  }
  return ReplyForm{.thinks = true,
                   .open_thinking = "<|channel|>analysis<|message|>",
                   .close_thinking = "<|end|><|start|>assistant",
                   .open_text = {"<|channel|>final<|message|>", "<|channel|>commentary<|message|>",
                                 "<|channel|>final <|constrain|>{id}<|message|>"},
                   .close_text = {"<|end|><|start|>assistant"},
                   .calls = {calls}};
}

}  // namespace pestle::text
