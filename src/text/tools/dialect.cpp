#include "text/tools/dialect.hpp"

#include <fmt/core.h>

#include "pestle/common.hpp"
#include "text/tools/call_scanner.hpp"

namespace pestle::text {
namespace {

constexpr std::string_view whole_tool = R"([
    {"type": "function", "function": {"name": "probe_tool", "description": "A probe.", "parameters":
        {"type": "object", "properties": {"place": {"type": "string", "description": "Where."}},
         "required": ["place"]}}}])";

constexpr std::string_view bare_tool = R"([{"type": "function", "function": {"name": "probe_tool"}}])";

constexpr std::string_view question = R"({"role": "user", "content": "Well?"})";

/// The call's id has the nine characters that Mistral's templates insist on.
std::string messages_up_to_result(std::string_view arguments) {
  return fmt::format(R"({}, {{"role": "assistant", "content": "", "tool_calls": [{{"id": "probe0001",
      "type": "function", "function": {{"name": "probe_call", "arguments": {}}}}}]}})",
                     question, arguments);
}

std::string messages_with_call(std::string_view arguments) {
  return messages_up_to_result(arguments) +
         R"(, {"role": "tool", "tool_call_id": "probe0001", "name": "probe_result", "content": "Done."})";
}

std::string messages_with_two_calls(std::string_view arguments) {
  return fmt::format(R"({0}, {{"role": "assistant", "content": "", "tool_calls": [
      {{"id": "probe0001", "type": "function", "function": {{"name": "probe_call", "arguments": {1}}}}},
      {{"id": "probe0002", "type": "function", "function": {{"name": "probe_next", "arguments": {1}}}}}]}},
      {{"role": "tool", "tool_call_id": "probe0001", "name": "probe_result", "content": "Done."}},
      {{"role": "tool", "tool_call_id": "probe0002", "name": "probe_result", "content": "Done."}})",
                     question, arguments);
}

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// A conversation in which `role` says two parts.
std::string messages_with_parts(std::string_view role) {
  std::string said = fmt::format(R"({{"role": "{}", "tool_call_id": "probe0001", "content": [
      {{"type": "text", "text": "probe_one"}}, {{"type": "text", "text": "probe_two"}}]}})",
                                 role);
  if (role == "user") return said;
  if (role == "assistant") return fmt::format("{0}, {1}, {0}", question, said);
  if (role == "tool") return fmt::format("{}, {}", messages_up_to_result("{}"), said);
  return fmt::format("{}, {}", said, question);
}

/// A template that knows no parts fails, leaves some out, or prints the list as Python or JSON would.
bool shows_parts(std::string_view prompt) {
  return holds(prompt, "probe_one") && holds(prompt, "probe_two") && !holds(prompt, "'text':'probe_one") &&
         !holds(prompt, R"("text":"probe_one)");
}

}  // namespace

Dialect find_dialect(std::string_view source, const std::function<std::string(const std::string&)>& render) {
  const auto prompt_without_spaces = [&](std::string_view messages, std::string_view tools = whole_tool) {
    try {
      std::string prompt = render(fmt::format(R"({{"messages": [{}], "tools": {}}})", messages, tools));
      std::erase_if(prompt, is_json_space);
      return prompt;
    } catch (const Error&) {
      return std::string();  // What a template refuses, it does not know.
    }
  };
  // Many templates print any role, so printing this one does not show that the model has met it.
  const bool names_developer = holds(source, "'developer'") || holds(source, "\"developer\"");
  const std::string instructed =
      fmt::format(R"({{"role": "developer", "content": "probe_rule"}}, {})", question);
  Dialect dialect{
      .shows_tools = holds(prompt_without_spaces(question), "probe_tool"),
      .knows_developer = names_developer && holds(prompt_without_spaces(instructed), "probe_rule"),
      .thinks = holds(source, markup::open_thinking) || holds(source, markup::close_thinking)};
  dialect.needs_whole_tools =
      dialect.shows_tools && !holds(prompt_without_spaces(question, bare_tool), "probe_tool");
  for (const char* role : {"system", "developer", "user", "assistant", "tool"}) {
    // Requests with tools may take another path through the template, or another template.
    const std::string messages = messages_with_parts(role);
    if (shows_parts(prompt_without_spaces(messages, "null")) &&
        (!dialect.shows_tools || shows_parts(prompt_without_spaces(messages))))
      dialect.roles_with_parts.insert(role);
  }

  constexpr std::string_view arguments = R"({"probe_key":1})";
  const std::string given_object = prompt_without_spaces(messages_with_call(arguments));
  dialect.quoted_arguments = !holds(given_object, arguments);
  const std::string prompt = dialect.quoted_arguments
                                 ? prompt_without_spaces(messages_with_call(R"("{\"probe_key\":1}")"))
                                 : given_object;

  const bool hermes = holds(prompt, R"(<tool_call>{"name":"probe_call",)") ||
                      holds(prompt, R"("name":"probe_call"}</tool_call>)");
  const bool llama3 = !hermes && holds(prompt, R"({"name":"probe_call","parameters":)");
  dialect.writes_calls = hermes || llama3;
  if (dialect.writes_calls) {
    dialect.form = llama3 ? CallForm::llama3 : CallForm::hermes;
    const std::string two_calls = messages_with_two_calls(dialect.quoted_arguments ? R"("{}")" : "{}");
    dialect.one_call_a_turn = !holds(prompt_without_spaces(two_calls), "probe_next");
  } else if (holds(given_object, "probe_call") || holds(prompt, "probe_call")) {
    dialect.form = CallForm::imposed;
  } else if (!holds(source, markup::open_call)) {
    // LFM2's template lists the tools, and leaves the form to what the model has learnt.
    if (dialect.shows_tools) dialect.form = CallForm::imposed;
    if (holds(source, markup::python_tag) || holds(source, "\"parameters\":"))
      dialect.form = CallForm::llama3;
  }
  if (dialect.form == CallForm::imposed) dialect.shows_tools = false;
  return dialect;
}

}  // namespace pestle::text
