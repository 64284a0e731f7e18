#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <variant>

#include "base/memory_caps.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/ranks.hpp"
#include "cli/run_files.hpp"
#include "comm/job.hpp"

namespace pestle::cli {
namespace {

/// If a standard stream were left closed, the next file opened would take its number and receive its output.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

/// A wait for input on the writing end of a pipe would never end. On this, the read that follows fails at
/// once.
void replace_unreadable_input() {
  if ((::fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY) return;
  ::close(STDIN_FILENO);
  ::open("/dev/null", O_WRONLY);
}

/// Counting cores needs none of hwloc's plugins, and loading them takes a tenth of a warm start. Open MPI,
/// which installs them, does use them.
void skip_hwloc_plugins() {
  if (!comm::has_launcher()) ::setenv("HWLOC_PLUGINS_PATH", "", 0);
}

/// glibc reserves 64 MiB of address space for each thread that allocates, which a cap would count.
void share_one_heap_if_capped() {
  if (address_space_cap()) ::mallopt(M_ARENA_MAX, 1);
}

/// Gives the exit status.
int report(const Error& error) {
  if (error.kind() == Error::Kind::cancelled) {
    note("interrupted");
  } else {
    report_error(error.what());
  }
  return status_of(error);
}

int run_program(int argc, const char* const* argv) {
  occupy_closed_streams();
  replace_unreadable_input();
  install_signal_handlers();
  skip_hwloc_plugins();
  share_one_heap_if_capped();
  watch_inputs();
  Ranks ranks;
  const auto end_with = [&](const Error& error) {
    ranks.pass_on(error);
    return report(error);
  };
  try {
    Command command = parse_arguments(argc, argv);
    if (ranks.join(command)) std::visit([](const auto& each) { execute(each); }, command);
  } catch (const OutputError& error) {
    if (!error.reader_left()) return end_with(Error(error.what()));
  } catch (const Error& error) {
    return end_with(error);
  } catch (const std::exception& error) {
    return end_with(Error(message_of(error)));
  }
  ranks.leave();
  return interrupt_flag() ? interrupted_status : 0;
}

}  // namespace
}  // namespace pestle::cli

int main(int argc, char** argv) { return pestle::cli::run_program(argc, argv); }
