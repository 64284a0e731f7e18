#include <algorithm>
#include <utility>

#include "api/program_state.hpp"
#include "api/tools/emission.hpp"
#include "api/tools/profiling.hpp"
#include "base/error.hpp"
#include "tune/explanation.hpp"

namespace pestle::graph {

Program Program::compile(const std::vector<Array>& inputs, const std::vector<Array>& outputs,
                         const LoadOptions& options) {
  if (outputs.empty()) reject_argument("compile: a program needs one output or more");
  if (options.quant != "none") reject_argument("compile: a graph's weights cannot be quantized");
  if (!options.lora.empty()) reject_argument("compile: a graph takes no adapter");
  if (std::ranges::count(outputs, Type::int32, &Array::type) != 0)
    reject_argument("compile: an output must be float32; multiply integers by 1 to convert them");
  return Program(std::make_unique<State>(inputs, outputs, options));
}

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}
Program::Program(Program&& other) noexcept = default;
Program& Program::operator=(Program&& other) noexcept = default;
Program::~Program() = default;

void Program::run(const std::vector<Values>& inputs, const std::vector<std::span<float>>& outputs) {
  state_->run(inputs, outputs);
}

std::vector<std::vector<float>> Program::run(const std::vector<Values>& inputs) {
  std::vector<std::vector<float>> results = state_->allocate_outputs();
  state_->run(inputs, {results.begin(), results.end()});
  return results;
}

std::string Program::explain(bool full) const { return tune::explain(state_->graph, state_->plan, full); }

std::string Program::explain_as_json() const { return tune::explain_as_json(state_->graph, state_->plan); }

std::string Program::emit(std::string_view language) const { return emit_kernels(state_->plan, language); }

Profile Program::profile(const std::vector<Values>& inputs, int repetitions) {
  if (repetitions < 1) reject_argument("repetitions must be 1 or more");
  const compiler::Plan& plan = state_->plan;
  std::vector<std::vector<float>> results = state_->allocate_outputs();
  std::int64_t values = std::ssize(plan.constants);
  for (const auto* arrays : {&state_->inputs, &state_->outputs}) {
    for (const Array& each : *arrays) values += each.size();
  }
  const PhaseSetup setup{"run", {}, repetitions, plan.weight_bytes + plan.arena_bytes + 4 * values};
  tune::Profile profile = start_profile("graph", plan, *state_->device);
  profile.phases.push_back(measure_phase(
      setup, plan, *state_->device, state_->options,
      [&](std::span<double> ends) { state_->run(inputs, {results.begin(), results.end()}, ends); }));
  return {as_table(profile), as_json(profile), as_trace(profile), as_html(profile)};
}

}  // namespace pestle::graph
