#include "cli/interrupt.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>

namespace pestle::cli {
namespace {

using Clock = std::chrono::steady_clock;

// timeout(1) and some launchers deliver one Ctrl-C twice, which must not count as insisting.
constexpr std::chrono::seconds insisting_gap{1};

std::atomic<bool> interrupted = false;
std::atomic<Clock::time_point> interrupted_at;
std::atomic<int> exit_scopes = 0;
/// Readable after a Ctrl-C, since one that comes just before a wait interrupts nothing.
int wake_descriptor = -1;

void on_interrupt(int /*signal*/) {
  const Clock::time_point now = Clock::now();
  if (!interrupted) {
    interrupted_at = now;
    interrupted = true;
  }
  if (exit_scopes > 0 || now - interrupted_at.load() >= insisting_gap) ::_exit(interrupted_status);
  const int earlier_error = errno;
  ::eventfd_write(wake_descriptor, 1);
  errno = earlier_error;
}

}  // namespace

void install_signal_handlers() {
  wake_descriptor = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  ::sigaction(SIGINT, &action, nullptr);
  // A closed pipe or a file size limit then fails the write, and unwinding removes unfinished files.
  action.sa_handler = SIG_IGN;
  ::sigaction(SIGPIPE, &action, nullptr);
  ::sigaction(SIGXFSZ, &action, nullptr);
}

const std::atomic<bool>& interrupt_flag() { return interrupted; }

void clear_interrupt() { interrupted = false; }

bool wait_for_input(int descriptor) {
  while (!interrupted) {
    pollfd waits[] = {{.fd = descriptor, .events = POLLIN}, {.fd = wake_descriptor, .events = POLLIN}};
    if (::poll(waits, 2, -1) < 0 && errno != EINTR) return true;
    eventfd_t presses = 0;
    if (waits[1].revents != 0) ::eventfd_read(wake_descriptor, &presses);
    if (waits[0].revents != 0) return !interrupted;
  }
  return false;
}

ExitOnInterrupt::ExitOnInterrupt() {
  ++exit_scopes;
  if (interrupted) ::_exit(interrupted_status);
}

ExitOnInterrupt::~ExitOnInterrupt() { --exit_scopes; }

}  // namespace pestle::cli
