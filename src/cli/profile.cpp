#include "api/tools/analysis.hpp"
#include "api/tools/tower_profile.hpp"
#include "base/file.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/whole_file.hpp"

namespace pestle::cli {

void execute(const ProfileCommand& command) {
  // Opened first, so that a bad name does not waste the measurement.
  std::optional<WholeFile> trace;
  std::optional<WholeFile> page;
  if (command.trace_file) trace.emplace(*command.trace_file);
  if (command.html_file) page.emplace(*command.html_file);

  const tune::Profile profile =
      command.picture_file
          ? profile_tower(command.model, read_file(*command.picture_file), command.load, command.repetitions)
          : profile_model(command.model, command.load, {command.prompt_tokens, command.repetitions});
  const auto write = [](WholeFile& file, const std::string& text) {
    file.file().write_all(std::as_bytes(std::span(text)));
    file.finish();
  };
  if (trace) write(*trace, as_trace(profile));
  if (page) write(*page, as_html(profile));
  print(command.json ? as_json(profile) + '\n' : as_table(profile));
}

}  // namespace pestle::cli
