#include "api/tools/analysis.hpp"
#include "api/tools/emission.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/whole_file.hpp"
#include "loading/team.hpp"
#include "tune/explanation.hpp"

namespace pestle::cli {
namespace {

void write_source(const std::filesystem::path& folder, const std::string& name, const std::string& source) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("{}: cannot make the folder: {}", folder.string(), error.message());
  WholeFile file(folder / name);
  file.file().write_all(std::as_bytes(std::span(source)));
  file.finish();
  print((folder / name).string() + '\n');
}

}  // namespace

void execute(const ExplainCommand& command) {
  const std::string file_name = command.language ? emitted_file_name(*command.language) : "";
  if (command.output_folder && command.output_folder->empty())
    reject_argument("--output takes a folder, not \"\"");
  const CompiledModel model =
      compile_any_model(command.model, *open_device(command.load), command.load,
                        command.load.team == nullptr ? compiler::Shard{} : command.load.team->shard());
  if (command.language) {
    const std::string source = emit_kernels(model.plan, *command.language);
    return command.output_folder ? write_source(*command.output_folder, file_name, source) : print(source);
  }
  print(command.json ? tune::explain_as_json(model.graph, model.plan) + '\n'
                     : tune::explain(model.graph, model.plan, command.full));
}

}  // namespace pestle::cli
