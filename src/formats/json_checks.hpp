#pragma once

#include <cstddef>
#include <string_view>

namespace pestle {

/// For a file's text, before it is parsed. Refuses one that is empty, is a Git LFS pointer, or has more than
/// about `max_items` keys and values: once parsed, each takes up to a hundred bytes, however short its text.
void check_json_text(std::string_view json, std::string_view origin, std::size_t max_items);

}  // namespace pestle
