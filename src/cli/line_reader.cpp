#include "cli/line_reader.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/run_files.hpp"

namespace pestle::cli {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view little_endian_mark = "\xff\xfe";
constexpr std::string_view big_endian_mark = "\xfe\xff";

}  // namespace

LineReader::LineReader(const std::string& path) : name_(input_name(path)) {
  const ExitOnInterrupt while_waiting;
  descriptor_ = path == "-" ? STDIN_FILENO : file_.emplace(path, O_RDONLY).descriptor();
  refuse_if_standard_output(descriptor_, name_);
  struct stat status{};
  if (::fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) size_ = status.st_size;
}

std::optional<std::string> LineReader::next() {
  while (interrupt_flag() || !is_ready()) {
    if (!wait_for_input(descriptor_)) throw Error("cancelled", Error::Kind::cancelled);
  }
  if (begin_ == buffer_.size()) return std::nullopt;
  ++line_number_;
  if (end_ - begin_ > max_line_bytes)
    fail("{}: a line may have at most {} MiB", place(), max_line_bytes >> 20);

  std::string bytes(utf16_mark_);
  bytes.append(buffer_, begin_, end_ - begin_);
  end_ = std::min(end_ + newline_.size(), buffer_.size());
  consumed_ += end_ - begin_;
  begin_ = end_;
  std::string line = utf8::from_file_bytes(std::move(bytes), place());
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

std::string LineReader::place() const { return fmt::format("{}: line {}", name_, line_number_); }

std::optional<double> LineReader::fraction() const {
  if (size_ == 0) return std::nullopt;
  return std::min(1.0, static_cast<double>(consumed_) / static_cast<double>(size_));
}

bool LineReader::is_ready() {
  while (!find_line_end()) {
    pollfd request{.fd = descriptor_, .events = POLLIN};
    if (::poll(&request, 1, 0) <= 0) return false;
    std::array<char, 1 << 16> block{};
    const ssize_t count = ::read(descriptor_, block.data(), block.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) return false;
    if (count < 0) fail("{}: cannot read: {}", name_, errno_text());
    is_at_end_ = count == 0;
    buffer_.erase(0, begin_).append(block.data(), count);
    end_ -= begin_;
    begin_ = 0;
  }
  return true;
}

bool LineReader::find_line_end() {
  if (newline_.empty()) {
    const bool is_undecided = little_endian_mark.starts_with(buffer_) || big_endian_mark.starts_with(buffer_);
    if (is_undecided && !is_at_end_) return false;
    for (const std::string_view mark : {little_endian_mark, big_endian_mark}) {
      if (buffer_.starts_with(mark)) utf16_mark_ = mark;
    }
    newline_ = utf16_mark_.empty() ? "\n"sv : utf16_mark_ == little_endian_mark ? "\n\0"sv : "\0\n"sv;
    begin_ = end_ = utf16_mark_.size();
  }
  for (std::size_t at = buffer_.find(newline_, end_); at != std::string::npos;
       at = buffer_.find(newline_, at + 1)) {
    if ((at - begin_) % newline_.size() != 0) continue;
    end_ = at;
    return true;
  }
  end_ = buffer_.size() - (is_at_end_ ? 0 : (buffer_.size() - begin_) % newline_.size());
  if (!is_at_end_ && end_ - begin_ <= max_line_bytes) return false;
  const std::size_t feed = newline_.find('\n');
  if (line_number_ > 0 || feed == std::string::npos) return true;
  newline_[feed] = '\r';
  end_ = begin_;
  return find_line_end();
}

}  // namespace pestle::cli
