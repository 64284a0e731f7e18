#include "cli/console.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/file.hpp"
#include "cli/interrupt.hpp"
#include "formats/json_checks.hpp"

namespace pestle::cli {
namespace {

constexpr std::string_view faint = "\x1b[2m";
constexpr std::string_view yellow = "\x1b[1;33m";
constexpr std::string_view red = "\x1b[1;31m";
constexpr std::string_view plain = "\x1b[0m";
constexpr std::string_view erase_line = "\r\x1b[K";

bool status_is_shown = false;

/// Whether to repeat a write that just failed. A parent may have left the stream non-blocking.
bool wait_to_retry(int stream) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd request{.fd = stream, .events = POLLOUT};
  ::poll(&request, 1, -1);
  return true;
}

bool write_all(int stream, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(stream, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (!wait_to_retry(stream)) {
      return false;
    }
  }
  return true;
}

/// Spells out C0 and C1 controls other than tab and newline, in JSON's way so that JSON stays valid.
/// Carriage returns are dropped: they mostly end lines, and could overwrite one.
std::string without_controls(std::string_view text) {
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    const bool is_c0 = (byte < 0x20 && byte != '\t' && byte != '\n') || byte == 0x7f;
    const bool is_c1 = byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (is_c1) byte = static_cast<unsigned char>(text[++i]);
    if (!is_c0 && !is_c1) {
      shown += text[i];
    } else if (byte != '\r') {
      shown += fmt::format("\\u{:04x}", byte);
    }
  }
  return shown;
}

/// `mpirun` gives its ranks a terminal wherever its own output goes.
bool launcher_output_is_redirected() {
  if (environment("OMPI_COMM_WORLD_SIZE").empty()) return false;
  struct stat status{};
  return ::stat(fmt::format("/proc/{}/fd/1", ::getppid()).c_str(), &status) == 0 && !S_ISCHR(status.st_mode);
}

void erase_status() {
  if (std::exchange(status_is_shown, false)) write_all(STDERR_FILENO, erase_line);
}

/// Writes a line to stderr, of which `label` is coloured. There is nowhere to report a failure to.
void log(std::string_view colour, std::string_view label, std::string_view rest) {
  static const bool coloured = can_show_status() && environment("NO_COLOR").empty();
  erase_status();
  write_all(STDERR_FILENO, fmt::format("{}{}{}{}\n", coloured ? colour : "", without_controls(label),
                                       coloured ? plain : "", without_controls(rest)));
}

}  // namespace

bool input_is_terminal() { return ::isatty(STDIN_FILENO) == 1; }

bool output_is_terminal() {
  static const bool is_terminal = ::isatty(STDOUT_FILENO) == 1 && !launcher_output_is_redirected();
  return is_terminal;
}

bool can_show_status() {
  static const bool can = ::isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb";
  return can;
}

void print(std::string_view text) {
  erase_status();
  const std::string shown = output_is_terminal() ? without_controls(text) : "";
  print_beside_status(output_is_terminal() ? shown : text);
}

void print_beside_status(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw OutputError(errno);
}

void note(std::string_view message) { log(faint, message, ""); }

void report_warning(std::string_view message) { log(yellow, "warning: ", message); }

void report_error(std::string_view message) { log(red, "error: ", message); }

void show_status(std::string_view line) {
  // With wrapping off, a line too long for the terminal is cut and can still be erased.
  write_all(STDERR_FILENO, fmt::format("{}\x1b[?7l{}\x1b[?7h", erase_line, without_controls(line)));
  status_is_shown = true;
}

std::ptrdiff_t read_some_input(std::span<char> buffer) {
  while (wait_for_input(STDIN_FILENO)) {
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count >= 0 || (errno != EINTR && errno != EAGAIN)) return count;
  }
  return -1;
}

std::string read_input(const std::string& path, std::size_t max_bytes) {
  const ExitOnInterrupt while_waiting;
  return path == "-" ? File::standard_input().read_text(max_bytes) : read_text_file(path, max_bytes);
}

std::string read_json_input(const std::string& path, std::size_t max_bytes) {
  constexpr std::size_t max_items = std::size_t{1} << 20;
  std::string json = read_input(path, max_bytes);
  check_json_text(json, input_name(path), max_items);
  return json;
}

std::string input_name(const std::string& path) { return path == "-" ? "standard input" : path; }

}  // namespace pestle::cli
