#include "cli/interrupt.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>

#include "base/draft_file.hpp"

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
  if (exit_scopes > 0 || now - interrupted_at.load() >= insisting_gap) exit_at_once(interrupted_status);
  const int earlier_error = errno;
  ::eventfd_write(wake_descriptor, 1);
  errno = earlier_error;
}

/// Ends the program by the same signal, as whoever waits for it expects.
void on_termination(int signal) {
  DraftFile::remove_all();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  ::_exit(128 + signal);  // A container's first process outlives a signal that it does not handle.
}

/// A background job is stopped when it reads its terminal, but not when it only waits for it.
void stop_if_in_background(int descriptor) {
  const pid_t foreground = ::tcgetpgrp(descriptor);
  if (foreground < 0 || foreground == ::getpgrp()) return;
  char nothing = 0;
  [[maybe_unused]] const ssize_t count = ::read(descriptor, &nothing, 0);
}

}  // namespace

void exit_at_once(int status) {
  DraftFile::remove_all();
  ::_exit(status);
}

void install_signal_handlers() {
  wake_descriptor = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  ::sigaction(SIGINT, &action, nullptr);
  // A closed pipe or a file size limit then fails the write, and unwinding removes unfinished files.
  action.sa_handler = SIG_IGN;
  ::sigaction(SIGPIPE, &action, nullptr);
  ::sigaction(SIGXFSZ, &action, nullptr);
  action.sa_handler = on_termination;
  action.sa_flags = SA_NODEFER;
  for (const int signal : {SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2}) {
    // One that is ignored, as under nohup, stays so.
    struct sigaction inherited{};
    ::sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler == SIG_DFL) ::sigaction(signal, &action, nullptr);
  }
}

const std::atomic<bool>& interrupt_flag() { return interrupted; }

void clear_interrupt() { interrupted = false; }

bool wait_for_input(int descriptor) {
  while (!interrupted) {
    stop_if_in_background(descriptor);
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
  if (interrupted) exit_at_once(interrupted_status);
}

ExitOnInterrupt::~ExitOnInterrupt() { --exit_scopes; }

}  // namespace pestle::cli
