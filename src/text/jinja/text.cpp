#include "text/jinja/text.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/utf8.hpp"

namespace pestle::jinja {
namespace {

[[noreturn]] void refuse_size() {
  fail("a string or the output is longer than {} MiB", limits::string_bytes >> 20);
}

}  // namespace

void Text::append_bytes(std::string_view bytes) {
  if (bytes.size() > limits::string_bytes - size()) refuse_size();
  spend_copying(bytes.size());
  reservation_.grow(bytes.size());
  bytes_ += bytes;
}

void Text::mark(std::size_t begin, std::size_t end) {
  if (begin == end) return;
  if (!marks_.empty() && marks_.back().end == begin) {
    marks_.back().end = end;
  } else {
    marks_.push_back({begin, end});
  }
}

void Text::append(std::string_view bytes, bool marked) {
  append_bytes(bytes);
  if (!marked) return;
  reservation_.grow(sizeof(Range));
  mark(size() - bytes.size(), size());
}

void Text::append(const Text& other, std::size_t begin, std::size_t end) {
  const std::size_t start = size();
  append_bytes(other.bytes().substr(begin, end - begin));
  const auto first = std::ranges::upper_bound(other.marks_, begin, {}, &Range::end);
  const auto last = std::ranges::lower_bound(first, other.marks_.end(), end, {}, &Range::begin);
  if (first == last) return;
  const auto count = static_cast<std::size_t>(last - first);
  spend_scanning(count);
  reservation_.grow(count * sizeof(Range));
  for (const Range& range : std::span(first, last)) {
    mark(start + std::max(range.begin, begin) - begin, start + std::min(range.end, end) - begin);
  }
}

void Text::append_repeated(const Text& other, std::size_t count) {
  if (other.empty() || count == 0) return;
  if (count > limits::string_bytes / other.size()) refuse_size();
  // By doubling, so that a long run of one character costs no more than copying it.
  Text half;
  half.append_repeated(other, count / 2);
  append(half);
  append(half);
  if (count % 2 == 1) append(other);
}

void Text::append_converted(const Text& other, const std::function<void(char32_t, std::string&)>& convert) {
  spend(other.size() / 4);
  std::size_t offset = 0;
  std::string run;
  const auto convert_until = [&](std::size_t end, bool marked) {
    run.clear();
    while (offset < end && run.size() <= limits::string_bytes)
      convert(utf8::next(other.bytes(), offset), run);
    append(run, marked);
  };
  for (const Range& range : other.marks_) {
    convert_until(range.begin, false);
    convert_until(range.end, true);
  }
  convert_until(other.size(), false);
}

Text Text::part(std::size_t begin, std::size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

}  // namespace pestle::jinja
