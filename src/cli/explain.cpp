#include "api/analysis.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "tune/explanation.hpp"

namespace pestle::cli {

void execute(const ExplainCommand& command) {
  const CompiledModel model = compile_any_model(command.model, *open_device(command.load), command.load);
  print(command.json ? tune::explain_as_json(model.graph, model.plan) + '\n'
                     : tune::explain(model.graph, model.plan, command.full));
}

}  // namespace pestle::cli
