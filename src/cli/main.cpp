#include <fcntl.h>
#include <unistd.h>

#include <new>
#include <variant>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"

namespace pestle::cli {
namespace {

constexpr int failed_status = 1;
constexpr int usage_status = 2;

/// If a standard stream were left closed, the next file opened would take its number and receive its output.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

int run_program(int argc, const char* const* argv) {
  occupy_closed_streams();
  install_signal_handlers();
  try {
    std::visit([](const auto& command) { execute(command); }, parse_arguments(argc, argv));
    return interrupt_flag() ? interrupted_status : 0;
  } catch (const OutputError& error) {
    if (error.reader_left()) return 0;
    report_error(error.what());
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::cancelled) {
      note("interrupted");
      return interrupted_status;
    }
    report_error(error.what());
    if (error.kind() == Error::Kind::invalid_argument) return usage_status;
  } catch (const std::bad_alloc&) {
    report_error("out of memory");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return failed_status;
}

}  // namespace
}  // namespace pestle::cli

int main(int argc, char** argv) { return pestle::cli::run_program(argc, argv); }
