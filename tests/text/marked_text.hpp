#pragma once

#include <string>
#include <string_view>

namespace pestle::test {

/// `text` with each of `ranges` between « and ».
template <class Ranges>
std::string with_marks_shown(std::string_view text, const Ranges& ranges) {
  std::string shown;
  std::size_t copied = 0;
  for (const auto& [begin, end] : ranges) {
    shown.append(text.substr(copied, begin - copied))
        .append("«")
        .append(text.substr(begin, end - begin))
        .append("»");
    copied = end;
  }
  return shown.append(text.substr(copied));
}

}  // namespace pestle::test
