#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/tokenizer/pattern.hpp"

namespace pestle::text {

/// Errors, now or in a search, start with `place`.
std::unique_ptr<const Pattern> compile_regex(std::string_view pattern, std::string place);

}  // namespace pestle::text
