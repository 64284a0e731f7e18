#include "text/dialects/reply_form.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace pestle::text {
namespace {

std::string write_value(const Json& value, ArgumentSyntax syntax);

std::string write_members(const Json& members, ArgumentSyntax syntax, std::string_view equals) {
  const bool is_gemma = syntax == ArgumentSyntax::gemma;
  std::string text;
  for (const auto& member : members.items()) {
    if (!text.empty()) text += is_gemma ? "," : ", ";
    if (members.is_object())
      text.append(is_gemma || equals == "=" ? member.key() : Json(member.key()).dump()).append(equals);
    text += write_value(member.value(), syntax);
  }
  return text;
}

std::string write_value(const Json& value, ArgumentSyntax syntax) {
  const bool is_gemma = syntax == ArgumentSyntax::gemma;
  if (value.is_object()) return fmt::format("{{{}}}", write_members(value, syntax, is_gemma ? ":" : ": "));
  if (value.is_array()) return fmt::format("[{}]", write_members(value, syntax, ""));
  if (value.is_string() && is_gemma) return fmt::format("{0}{1}{0}", gemma_quote, value.get<std::string>());
  if (syntax != ArgumentSyntax::python || value.is_string() || value.is_number()) return value.dump();
  return value.is_null() ? "None" : value == true ? "True" : "False";
}

std::string write_arguments(const CallForm& form, const std::string& arguments) {
  const Json object = Json::parse(arguments, nullptr, false);
  if (form.arguments == ArgumentSyntax::json || !object.is_object()) return arguments;
  if (form.arguments == ArgumentSyntax::python)
    return fmt::format("({})", write_members(object, form.arguments, "="));
  if (form.arguments == ArgumentSyntax::gemma) return write_value(object, form.arguments);
  std::string text;
  for (const auto& member : object.items()) {
    const Json& value = member.value();
    const Pattern& before = value.is_string() ? form.tags.before_string : form.tags.before_other;
    text += form.tags.before_key.written() + member.key() + before.written() + before.trailing_space;
    text += value.is_string() ? value.get<std::string>() : write_value(value, ArgumentSyntax::json);
    text += form.tags.after_value.written();
  }
  return text;
}

}  // namespace

std::vector<Pattern> CallForm::starts_of_arguments() const {
  if (arguments != ArgumentSyntax::tagged) return {arguments == ArgumentSyntax::python ? "(" : "{"};
  std::vector<Pattern> starts = ends_of_arguments();
  starts.push_back(tags.before_key);
  return starts;
}

std::vector<Pattern> CallForm::ends_of_arguments() const {
  std::vector<Pattern> ends;
  for (const Pattern& pattern : {closing, next.value_or(Pattern())}) {
    // Two words, where the first is also that of the next argument.
    if (!pattern.empty()) ends.push_back(pattern.first(common_prefix(pattern, tags.before_key) + 1));
  }
  return ends;
}

std::string ReplyForm::markup(bool with_calls) const {
  std::string all = open_thinking.written() + close_thinking.written();
  for (const Pattern& pattern : open_text) all += pattern.written();
  for (const Pattern& pattern : close_text) all += pattern.written();
  for (std::size_t i = 0; with_calls && i < calls.size(); ++i) {
    const CallForm& form = calls[i];
    for (const Opening& opening : form.openings) all += opening.pattern.written();
    all += write_calls(form, {{"f", R"({"a": "b", "c": 1})"}, {"g", "{}"}}) + form.ending.written();
  }
  return all;
}

std::string write_json(const Json& value) { return write_value(value, ArgumentSyntax::json); }

std::string write_calls(const CallForm& form, const std::vector<WrittenCall>& calls) {
  std::string text;
  for (const auto& [name, arguments] : calls) {
    if (!text.empty() && !form.next) text += form.closing.written();
    Pattern head = !text.empty() && form.next ? *form.next : form.openings[0].pattern;
    if (form.envelope) head = head + form.envelope->heads[0];
    text += head.written(name) + (form.arguments == ArgumentSyntax::tagged ? "" : head.trailing_space);
    text += write_arguments(form, arguments);
    if (form.envelope) text += form.envelope->tail.written(name);
  }
  text += form.closing.written();
  return text.substr(text.find_first_not_of(" \n"));
}

}  // namespace pestle::text
