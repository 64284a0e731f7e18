#include "text/dialects/probes.hpp"

#include <fmt/core.h>

#include "pestle/common.hpp"

namespace pestle::text {

std::string call_id(IdStyle style, std::string_view name, int number) {
  return style == IdStyle::named ? fmt::format("functions.{}:{}", name, number)
                                 : fmt::format("call{:05}", number + 1);
}

namespace probe {
namespace {

std::string_view name_of_call(int call) { return call == 0 ? first_name : second_name; }

}  // namespace

Json said(std::string_view role, const Json& content) { return {{"role", role}, {"content", content}}; }

Json tools() {
  Json list = Json::array();
  for (const std::string_view name : {first_name, second_name}) {
    const Json parameters{{"type", "object"},
                          {"properties", {{"place", {{"type", "string"}, {"description", "Where."}}}}},
                          {"required", {"place"}}};
    list.push_back({{"type", "function"},
                    {"function", {{"name", name}, {"description", "A probe."}, {"parameters", parameters}}}});
  }
  return list;
}

Json reply(const CallInput& input, int calls, std::string_view its_text, std::string_view its_thought) {
  Json message = said("assistant", its_text);
  if (!its_thought.empty() || input.needs_thought) message["reasoning_content"] = its_thought;
  for (int call = 0; call < calls; ++call) {
    const Json given = input.quoted_arguments ? Json(arguments) : Json::parse(arguments);
    message["tool_calls"].push_back({{"id", call_id(input.ids, name_of_call(call), call)},
                                     {"type", "function"},
                                     {"function", {{"name", name_of_call(call)}, {"arguments", given}}}});
  }
  return message;
}

Json result_of(const CallInput& input, int call) {
  Json message = said("tool", result);
  message["tool_call_id"] = call_id(input.ids, name_of_call(call), call);
  message["name"] = name_of_call(call);
  return message;
}

std::string prompt(const Render& render, const std::vector<Json>& messages, Json request) {
  request["messages"] = messages;
  try {
    return render(request.dump());
  } catch (const Error&) {
    return {};
  }
}

}  // namespace probe
}  // namespace pestle::text
