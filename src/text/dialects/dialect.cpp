#include "text/dialects/dialect.hpp"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "text/dialects/derived_form.hpp"
#include "text/dialects/known_forms.hpp"
#include "text/dialects/reply_start.hpp"

namespace pestle::text {
namespace {

using probe::asked;
using probe::said;

class Prober {
 public:
  Prober(std::string_view source, const probe::Render& render) : source_(source), render_(render) {}

  Dialect run() {
    dialect_.input.needs_thought =
        !shows(probe::text, {asked(), reply(0, probe::text), asked()}) &&
        shows(probe::text, {asked(), reply(0, probe::text, probe::thought), asked()});
    try_tools();
    try_parts();
    try_roles();
    find_form();
    if (dialect_.writes_calls) try_calls();
    try_results();
    try_thinking();
    return std::move(dialect_);
  }

 private:
  std::string prompt(const std::vector<Json>& messages) const {
    return probe::prompt(render_, messages, request_);
  }
  bool shows(std::string_view word, const std::vector<Json>& messages) const {
    return holds(prompt(messages), word);
  }
  Json reply(int calls, std::string_view text = {}, std::string_view thought = {}) const {
    return probe::reply(dialect_.input, calls, text, thought);
  }
  Json result(int call = 0) const { return probe::result_of(dialect_.input, call); }

  bool shows_calls() const {
    const std::string with_call = prompt({asked(), reply(1), result()});
    const std::string without = prompt({asked(), reply(0), result()});
    return holds(with_call, "probe_value") ||
           (holds(with_call, probe::first_name) && !without.empty() && with_call != without);
  }

  void try_tools() {
    const Json with_tools{{"tools", probe::tools()}};
    Json system = said("system", probe::rule);
    system["tools"] = probe::tools().dump();
    if (holds(probe::prompt(render_, {asked()}, with_tools), probe::second_name)) {
      dialect_.tools = ToolsPlace::variable;
      request_ = with_tools;
    } else if (holds(source_, "'tools'") && shows(probe::second_name, {system, asked()})) {
      dialect_.tools = ToolsPlace::system_message;
    }
  }

  void try_parts() {
    const Json parts =
        Json::parse(R"([{"type": "text", "text": "probe_one"}, {"type": "text", "text": "probe_two"}])");
    // A template that knows no parts fails, leaves some out, or prints the list as Python or JSON would.
    const auto shows_parts = [](std::string prompt) {
      std::erase_if(prompt, is_json_space);
      return holds(prompt, "probe_one") && holds(prompt, "probe_two") &&
             !holds(prompt, "'text':'probe_one") && !holds(prompt, R"("text":"probe_one)");
    };
    Json tool = result();
    tool["content"] = parts;
    const std::vector<std::pair<const char*, std::vector<Json>>> trials{
        {"system", {said("system", parts), asked()}},
        {"developer", {said("developer", parts), asked()}},
        {"user", {said("user", parts)}},
        {"assistant", {asked(), said("assistant", parts), asked()}},
        {"tool", {asked(), reply(1), tool}}};
    for (const auto& [role, messages] : trials) {
      // Requests with tools may take another path through the template, or another template.
      if (shows_parts(probe::prompt(render_, messages)) &&
          (request_.empty() || shows_parts(prompt(messages))))
        dialect_.roles_with_parts.insert(role);
    }
    dialect_.needs_parts = dialect_.roles_with_parts.contains("user") && !shows(probe::question, {asked()});
  }

  void try_roles() {
    // Many templates print any role, so printing this one does not show that the model has met it.
    dialect_.knows_developer = (holds(source_, "'developer'") || holds(source_, "\"developer\"")) &&
                               shows(probe::rule, {said("developer", probe::rule), asked()});
    if (!shows(probe::question, {asked()})) return;
    const Json rule = said("system", probe::rule);
    dialect_.takes_system = shows(probe::rule, {rule, asked()});
    const std::string two_rules =
        prompt({said("system", "probe_opening"), asked(), reply(0, probe::text), rule, asked()});
    dialect_.takes_later_system = holds(two_rules, "probe_opening") && holds(two_rules, probe::rule);
    dialect_.takes_assistant_first = shows(probe::text, {reply(0, probe::text), asked()}) ||
                                     !shows(probe::text, {said("user", ""), reply(0, probe::text), asked()});
    dialect_.takes_two_in_a_row = shows(probe::rule, {said("user", probe::rule), asked()});
  }

  void find_form() {
    ReplyForm& form = dialect_.form;
    for (CallInput input :
         {CallInput{}, CallInput{.quoted_arguments = true}, CallInput{.ids = IdStyle::named}}) {
      input.needs_thought = dialect_.input.needs_thought;
      form = derive_form(source_, render_, input, request_);
      if (form.calls.empty()) continue;
      dialect_.writes_calls = true;
      dialect_.input = input;
      break;
    }
    if (std::optional<ReplyForm> harmony = harmony_form(source_)) {
      form = *std::move(harmony);
      return;
    }
    if (dialect_.writes_calls && form.calls[0].envelope && form.calls[0].openings[0].pattern.empty()) {
      // Llama 3's template shows only one of the ways in which it writes a call.
      if (form.calls[0].envelope->arguments_key == "parameters") form.calls = {llama3_calls()};
    } else if (!dialect_.writes_calls && shows_calls()) {
      dialect_.tools = ToolsPlace::nowhere;  // It would ask for a form that cannot be read.
    } else if (!dialect_.writes_calls) {
      if (std::optional<CallForm> mentioned = mentioned_calls(source_)) form.calls = {*std::move(mentioned)};
    }
    const bool is_unknown = form.calls.empty() && dialect_.tools != ToolsPlace::nowhere;
    std::ranges::move(common_calls(), std::back_inserter(form.calls));
    if (is_unknown) form.own_calls = form.calls.size();
    // After text, another family's markup is more likely quoted than meant.
    const std::string own = write_calls(form.calls[0], {{"f", "{}"}});
    for (CallForm& other : std::span(form.calls).subspan(form.own_calls)) {
      for (auto& [pattern, may_follow_text] : other.openings)
        may_follow_text = may_follow_text && holds(own, pattern.words[0].text);
    }
  }

  void try_calls() {
    Json long_id = reply(1);
    long_id["tool_calls"][0]["id"] = "call_with_a_long_id";
    Json its_result = result();
    its_result["tool_call_id"] = "call_with_a_long_id";
    if (dialect_.input.ids != IdStyle::named && shows(probe::result, {asked(), long_id, its_result}))
      dialect_.input.ids = IdStyle::any;
    Json broken = reply(1);
    broken["tool_calls"][0]["function"]["arguments"] = R"({"probe_a": "probe_value)";
    dialect_.takes_broken_arguments = shows("probe_value", {asked(), broken, result()});
    const auto calls_shown = [](const std::string& text) {
      return text.find("probe_final") == text.rfind("probe_final") ? 1 : 2;
    };
    dialect_.one_call_a_turn = calls_shown(prompt({asked(), reply(2), result(0), result(1)})) < 2;
    dialect_.takes_text_with_calls = shows("probe_final", {asked(), reply(1, probe::text), result()});
    dialect_.takes_text_and_thinking_with_calls =
        shows("probe_final", {asked(), reply(1, probe::text, probe::thought), result()});
  }

  void try_results() {
    const Json called = dialect_.writes_calls ? reply(1) : reply(0, probe::text);
    dialect_.writes_results = (dialect_.writes_calls || dialect_.tools != ToolsPlace::nowhere) &&
                              shows(probe::result, {asked(), called, result()});
    if (dialect_.roles_with_parts.contains("tool") && holds(source_, "image")) {
      Json tool = result();
      tool["content"] = Json::parse(R"([{"type": "text", "text": "probe_one"}])");
      const std::size_t without = prompt({asked(), called, tool}).size();
      tool["content"].push_back({{"type", "image"}});
      dialect_.shows_pictures_in_results = prompt({asked(), called, tool}).size() > without;
    }
    dialect_.takes_user_after_result =
        shows(probe::rule, {asked(), called, result(), said("user", probe::rule)});
    const auto shows_result_after = [&](std::string_view role) {
      return shows(probe::result, {asked(), called, said(role, probe::rule), result()});
    };
    dialect_.takes_late_results =
        !dialect_.writes_results ||
        (shows_result_after("user") && (!dialect_.takes_later_system || shows_result_after("system")));
  }

  void try_thinking() {
    const auto with = [&](const char* name, const Json& value) {
      return probe::prompt(render_, {asked()}, {{"chat_template_kwargs", {{name, value}}}});
    };
    const auto tells_apart = [&](const char* name, const Json& one, const Json& other) {
      if (!holds(source_, name)) return false;
      const std::string first = with(name, one);
      const std::string second = with(name, other);
      return first != second && !first.empty() && !second.empty();
    };
    const std::vector<std::tuple<const char*, Json, Json>> switches{{"enable_thinking", true, false},
                                                                    {"thinking", true, false},
                                                                    {"thinking_mode", "enabled", "disabled"},
                                                                    {"thinking_mode", "thinking", "chat"},
                                                                    {"thinking_budget", -1, 0}};
    for (const auto& [name, on, off] : switches) {
      if (!tells_apart(name, on, off)) continue;
      std::tie(dialect_.thinking_switch, dialect_.on, dialect_.off) = std::tie(name, on, off);
      break;
    }
    dialect_.surely_thinks = !dialect_.thinking_switch.empty() ||
                             reply_start(dialect_.form, prompt({asked()})) == ReplyStart::thinking ||
                             dialect_.form.open_thinking != ReplyForm().open_thinking;
    dialect_.knows_effort =
        tells_apart("reasoning_effort", "low", "high") && !with("reasoning_effort", "medium").empty();
  }

  std::string_view source_;
  const probe::Render& render_;
  Json request_ = Json::object();  ///< With tools, if the template shows them.
  Dialect dialect_;
};

}  // namespace

Dialect find_dialect(std::string_view source, const probe::Render& render) {
  return Prober(source, render).run();
}

}  // namespace pestle::text
