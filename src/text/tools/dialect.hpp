// What a chat template knows of tools and thinking, found by trying it.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "text/tools/markup.hpp"

namespace pestle::text {

struct Dialect {
  CallForm form = CallForm::hermes;
  /// Neither holds for a template that has a form of its own, which the reply parser could not read.
  bool shows_tools = false;
  bool writes_calls = false;
  bool quoted_arguments = false;  ///< It takes a call's arguments as JSON text, not as an object.
  bool knows_developer = false;
  bool thinks = false;
  bool one_call_a_turn = false;
  bool needs_whole_tools = false;  ///< It fails on a tool with no description or no parameters.
  /// The roles whose content it can read as a list of parts.
  std::set<std::string> roles_with_parts;
};

/// `render` makes the prompt for a request body, or throws `Error`.
Dialect find_dialect(std::string_view source, const std::function<std::string(const std::string&)>& render);

}  // namespace pestle::text
