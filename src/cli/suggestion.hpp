#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/completion.hpp"

namespace pestle::cli {

/// The option or inner command of `command` that `word` is a near miss of, or the only one that it begins.
std::optional<std::string> suggest_word(std::string_view word, const CommandSyntax& command);

}  // namespace pestle::cli
