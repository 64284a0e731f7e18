// Jinja, as transformers configures it for chat templates.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.hpp"

namespace pestle::jinja {

struct Output {
  std::string text;
  /// The bytes that came from marked strings among the variables.
  std::vector<Text::Range> marks;
};

/// Renders valid UTF-8 `source`. Errors start with `name`, the line and the column.
Output render(std::string_view source, std::string_view name, const Dict& variables);

/// A `strftime_now` for which it is always noon on 1 January 2026.
Value stopped_clock();

/// Reads JSON as Python would. With `marked`, every string is marked, keys too. Errors name `origin`.
Value from_json(std::string_view json, std::string_view origin, bool marked);

}  // namespace pestle::jinja
