// The standard streams. Results go to stdout and all else to stderr, both unbuffered.
// A terminal is never sent a control character that came from a model or a file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <system_error>
#include "base/byte_count.hpp"

namespace pestle::cli {

/// A failed write to stdout. It is no `Error`, so that it ends a chat and not only a turn.
class OutputError : public std::system_error {
 public:
  explicit OutputError(int error_number)
      : std::system_error(error_number, std::generic_category(), "standard output: cannot write") {}
  /// The pipe's reader has all that it wants, as `head` does.
  bool reader_left() const { return code() == std::errc::broken_pipe; }
};

bool input_is_terminal();
bool output_is_terminal();
/// Whether stderr is a terminal that can redraw a line.
bool can_show_status();

void print(std::string_view text);
/// Neither erases the status nor escapes controls, and any thread may call it.
void print_beside_status(std::string_view text);

void note(std::string_view message);
void report_warning(std::string_view message);
void report_error(std::string_view message);
/// Shows a line that the next status or message replaces. Needs `can_show_status()`.
void show_status(std::string_view line);

/// The most that a tokenizer takes as one text.
inline constexpr std::size_t max_input_bytes = std::size_t{1} << 30;

/// Waits for standard input, and gives what read(2) gives. SIGINT ends the wait.
std::ptrdiff_t read_some_input(std::span<char> buffer);
/// The whole of a text file as UTF-8; "-" is standard input.
std::string read_input(const std::string& path, std::size_t max_bytes = max_input_bytes);
/// The same, for text that will be parsed as JSON.
std::string read_json_input(const std::string& path, std::size_t max_bytes);
/// What a message calls the input at `path`.
std::string input_name(const std::string& path);

}  // namespace pestle::cli
