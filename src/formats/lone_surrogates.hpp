#pragma once

#include <string>
#include <string_view>

namespace pestle {

/// The JSON text `json` with `\ufffd` in place of each escape of half a surrogate pair. JavaScript and Python
/// write such an escape for a string that was cut inside an emoji. No byte moves, so errors keep their
/// places.
std::string without_lone_surrogates(std::string_view json);

}  // namespace pestle
