#pragma once

#include <cstddef>
#include <string_view>

#include "text/jinja/syntax.hpp"

namespace pestle::jinja {

/// `source` has only `\n` line ends. On an error, `error_offset` is where it lies.
Program parse(std::string_view source, std::size_t& error_offset);

}  // namespace pestle::jinja
