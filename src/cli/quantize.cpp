#include "pestle/quantize.hpp"

#include <fmt/core.h>

#include "base/byte_count.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "cli/progress.hpp"

namespace pestle::cli {

void execute(const QuantizeCommand& command) {
  QuantizeOptions options = command.options;
  options.observer = console_observer();
  for (const std::string& file : command.calibration_files) {
    const std::string text = read_input(file, max_calibration_bytes);
    if (text.find_first_not_of(" \t\r\n") == text.npos)
      fail("{}: there is no text to calibrate on", input_name(file));
    options.calibration += options.calibration.empty() ? text : "\n\n" + text;
  }
  const QuantizeResult result = quantize(command.model, command.output, options);
  if (command.json) {
    return print_json({{"folder", command.output},
                       {"file_bytes", result.file_bytes},
                       {"token_bytes", result.token_bytes},
                       {"kl", result.kl},
                       {"top1", result.top1}});
  }
  note(fmt::format("wrote {}", command.output));
  print(fmt::format(
      "size {}, of which a token reads {}\nmean KL divergence {:.6f}\ntop-1 agreement {:.1f}%\n",
      format_bytes(result.file_bytes), format_bytes(result.token_bytes), result.kl, 100 * result.top1));
}

}  // namespace pestle::cli
