// What a chat template takes, and how its model replies. Both are found by trying the template.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "text/dialects/probes.hpp"
#include "text/dialects/reply_form.hpp"

namespace pestle::text {

enum class ToolsPlace : std::uint8_t {
  nowhere,  ///< Pestle describes them in the first message.
  variable,
  system_message,  ///< As JSON text in a field of it, for Phi-4.
};

struct Dialect {
  ReplyForm form;

  ToolsPlace tools = ToolsPlace::nowhere;
  /// If not, Pestle writes them into the messages' text.
  bool writes_calls = false;
  bool writes_results = false;
  CallInput input;
  bool one_call_a_turn = false;
  bool takes_text_with_calls = true;
  bool takes_text_and_thinking_with_calls = true;
  bool takes_user_after_result = true;
  bool takes_late_results = true;      ///< With another turn between them and their calls.
  bool takes_broken_arguments = true;  ///< Text that holds no object.

  bool knows_developer = false;
  bool takes_system = true;
  bool takes_later_system = true;
  bool takes_assistant_first = true;
  bool takes_two_in_a_row = true;  ///< Turns of one role.
  /// The roles whose content it can read as a list of parts, and whether it can read nothing else.
  std::set<std::string> roles_with_parts;
  bool needs_parts = false;
  bool shows_pictures_in_results = false;

  /// The variable that turns thinking on and off, if there is one, and its values.
  std::string thinking_switch;
  Json on;
  Json off;
  /// A template may speak of thinking only because a sister model thinks.
  bool surely_thinks = false;
  bool knows_effort = false;  ///< It takes low, medium and high as `reasoning_effort`.
};

Dialect find_dialect(std::string_view source, const probe::Render& render);

}  // namespace pestle::text
