#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.hpp"

namespace pestle::cli {

/// Reads a text file or a pipe of any size, a line at a time. It may be UTF-16 with a byte-order mark.
/// Lines end at LF, or at CR in an input that has no LF.
class LineReader {
 public:
  static constexpr std::size_t max_line_bytes = std::size_t{64} << 20;

  /// "-" is standard input.
  explicit LineReader(const std::string& path);

  /// The next line as UTF-8, without its end, or nothing after the last. Ctrl-C ends the wait with an error.
  std::optional<std::string> next();
  /// Whether `next` would not have to wait for a pipe's writer.
  bool is_ready();

  const std::string& name() const { return name_; }
  std::int64_t line_number() const { return line_number_; }
  /// Such as "notes.txt: line 3", for the last line.
  std::string place() const;
  /// How much of the input the lines so far make, if its size is known.
  std::optional<double> fraction() const;

 private:
  bool find_line_end();

  std::string name_;
  std::optional<File> file_;
  int descriptor_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t consumed_ = 0;
  std::int64_t line_number_ = 0;
  bool is_at_end_ = false;
  std::string_view utf16_mark_;
  std::string newline_;  ///< In the input's encoding. Empty until that is known.
  std::string buffer_;
  // Offsets in `buffer_`: where the next line begins, and up to where it is known to have no end.
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace pestle::cli
