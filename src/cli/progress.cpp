#include "cli/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <string>

#include "cli/console.hpp"
#include "cli/interrupt.hpp"

namespace pestle::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds bar_interval{100};
constexpr std::chrono::milliseconds log_interval{5000};
constexpr int bar_width = 20;
// A smaller task is likely to be over before its start could be read.
constexpr std::uint64_t short_task_bytes = 4 << 20;

/// A bar on a terminal, and elsewhere a line now and then. Either way a finished task leaves one line.
class ProgressDisplay {
 public:
  void operator()(const Progress& progress) {
    const Clock::time_point now = Clock::now();
    const auto interval = can_show_status() ? bar_interval : log_interval;
    if (progress.task != task_) {
      task_ = progress.task;
      started_ = now;
      next_update_ = progress.total_bytes < short_task_bytes ? now + interval : now;
      resumed_bytes_ = progress.done_bytes;
      finished_ = false;
    }
    if (progress.done_bytes == progress.total_bytes) {
      if (!finished_) note(fmt::format("{}: {}, done", task_, format_bytes(progress.total_bytes)));
      finished_ = true;
    } else if (now >= next_update_) {
      next_update_ = now + interval;
      finished_ = false;
      show(progress, std::chrono::duration<double>(now - started_).count());
    }
  }

 private:
  void show(const Progress& progress, double seconds) const {
    const std::uint64_t total = std::max(progress.total_bytes, progress.done_bytes);
    const double fraction = static_cast<double>(progress.done_bytes) / static_cast<double>(total);
    const std::uint64_t new_bytes = progress.done_bytes - std::min(resumed_bytes_, progress.done_bytes);
    std::string amount = fmt::format("{}% of {}", static_cast<int>(100 * fraction), format_bytes(total));
    if (new_bytes > 0 && seconds > 0) {
      amount += fmt::format(
          ", {}/s", format_bytes(static_cast<std::uint64_t>(static_cast<double>(new_bytes) / seconds)));
    }
    if (can_show_status()) {
      show_status(fmt::format("{} {}  {}", progress_bar(fraction), amount, task_));
    } else {
      note(fmt::format("{}: {}", task_, amount));
    }
  }

  std::string task_;
  Clock::time_point started_;
  Clock::time_point next_update_;
  std::uint64_t resumed_bytes_ = 0;
  bool finished_ = false;
};

void warn_once(std::string_view message) {
  static std::set<std::string> seen;
  if (seen.emplace(message).second) report_warning(message);
}

}  // namespace

std::string progress_bar(double fraction) {
  return fmt::format("[{:<{}}]", std::string(static_cast<std::size_t>(fraction * bar_width), '='), bar_width);
}

Observer console_observer() {
  return {.on_warning = warn_once, .on_progress = ProgressDisplay(), .cancel = &interrupt_flag()};
}

}  // namespace pestle::cli
