// Ctrl-C. It raises a flag that the library watches; pressed again a second or more later, it ends the
// program. Signals such as SIGTERM end it at once. None leaves an unfinished file behind.
#pragma once

#include <atomic>

namespace pestle::cli {

inline constexpr int interrupted_status = 130;

void install_signal_handlers();

/// Removes unfinished files, and ends the program without unwinding. A signal handler may call it.
[[noreturn]] void exit_at_once(int status);

const std::atomic<bool>& interrupt_flag();
void clear_interrupt();

/// Sleeps until a read would not block. Returns false on Ctrl-C, whenever and on whichever thread that lands.
bool wait_for_input(int descriptor);

/// While one lives, Ctrl-C ends the program at once. For work that watches no flag and leaves nothing behind.
class ExitOnInterrupt {
 public:
  ExitOnInterrupt();
  ExitOnInterrupt(const ExitOnInterrupt&) = delete;
  ExitOnInterrupt& operator=(const ExitOnInterrupt&) = delete;
  ~ExitOnInterrupt();
};

}  // namespace pestle::cli
