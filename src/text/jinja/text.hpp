// UTF-8 text that remembers which of its bytes came from a user.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/budget.hpp"

namespace pestle::jinja {

/// Every string operation is made of appends, so marks follow their bytes, and limits hold, everywhere.
class Text {
 public:
  struct Range {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  Text() = default;
  explicit Text(std::string_view bytes, bool marked = false) { append(bytes, marked); }

  std::string_view bytes() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  /// Sorted and not empty, with a gap between neighbours.
  std::span<const Range> marks() const { return marks_; }

  void reserve(std::size_t bytes) { bytes_.reserve(bytes); }
  void append(std::string_view bytes, bool marked = false);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, std::size_t begin, std::size_t end);
  void append_repeated(const Text& other, std::size_t count);

  /// Appends what `convert` makes of each character of `other`, with that character's mark.
  void append_converted(const Text& other, const std::function<void(char32_t, std::string&)>& convert);

  Text part(std::size_t begin, std::size_t end) const;

 private:
  void append_bytes(std::string_view bytes);
  void mark(std::size_t begin, std::size_t end);

  std::string bytes_;
  std::vector<Range> marks_;
  Reservation reservation_;
};

}  // namespace pestle::jinja
