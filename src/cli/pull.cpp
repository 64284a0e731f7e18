#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "cli/progress.hpp"
#include "pestle/storage.hpp"

namespace pestle::cli {

void execute(const PullCommand& command) {
  const std::string folder = pull(command.model, console_observer()).string();
  if (command.json) {
    print_json({{"folder", folder}});
  } else {
    print(folder + '\n');
  }
}

}  // namespace pestle::cli
