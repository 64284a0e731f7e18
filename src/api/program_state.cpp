#include "api/program_state.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "arrays/view.hpp"
#include "base/error.hpp"
#include "loading/model_compilation.hpp"

namespace pestle::graph {
namespace {

using Declaration = std::shared_ptr<const ir::Argument>;

/// The input itself, and not a view of one.
Declaration declaration_of(const Array& x) {
  const ir::Value& node = x.state().storage;
  const auto* declared = node->attributes.find<Declaration>();
  return declared != nullptr && (*declared)->integers.empty() &&
                 x.state().layout.is_all_of(node->shape.count())
             ? *declared
             : nullptr;
}

void check_inputs(const std::vector<Array>& inputs, const ir::Value& results) {
  std::vector<Declaration> listed;
  for (const Array& input : inputs) {
    const Declaration declared = declaration_of(input);
    if (!declared)
      reject_argument("compile: input {}, of {}, must come straight from input()", listed.size(),
                      describe(input.shape()));
    if (std::ranges::count(listed, declared) != 0)
      reject_argument("compile: the input \"{}\" is listed twice", declared->name);
    listed.push_back(declared);
  }
  for (const ir::Value& node : topological_order(results)) {
    const auto* used = node->attributes.find<Declaration>();
    if (used != nullptr && (*used)->integers.empty() && std::ranges::count(listed, *used) == 0)
      reject_argument("compile: the outputs depend on the input \"{}\", which is not listed", (*used)->name);
  }
}

std::span<const std::byte> bytes_of(const Values& values) {
  return {static_cast<const std::byte*>(values.data), values.size * sizeof(float)};
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

std::string_view name_of(Type type) { return type == Type::int32 ? "int32" : "float32"; }

}  // namespace

Program::State::State(const std::vector<Array>& given_inputs, const std::vector<Array>& given_outputs,
                      const LoadOptions& given_options)
    : inputs(given_inputs), outputs(given_outputs), options(given_options), graph(results_of(outputs)) {
  check_inputs(inputs, graph);
  device = open_device(options, Workload::array_program);
  plan = compile_graph(graph, *device, {});
  places.reserve(plan.arguments.size());
  for (const Declaration& argument : plan.arguments)
    places.push_back(std::ranges::find(inputs, argument, declaration_of) - inputs.begin());
  if (const auto room = static_cast<double>(device->memory_bytes());
      plan.arena_bytes + plan.weight_bytes > room) {
    fail("the graph needs {:.1f} GB for its values and weights, and there are {:.1f} GB",
         static_cast<double>(plan.arena_bytes + plan.weight_bytes) / 1e9, room / 1e9);
  }
  weights = device->pack(plan.weights, plan.weight_bytes, options.observer);
  constants = device->allocate(std::ssize(plan.constants) * sizeof(float));
  arena = device->allocate(plan.arena_bytes);
  // It has neither a step's tokens nor a cache.
  program = device->load(
      plan.kernels,
      {{weights.get(), constants.get(), arena.get(), arena.get(), arena.get()}, {}, plan.array_bytes});
  device->upload(std::as_bytes(std::span(plan.constants)), *constants, 0);
  device->finish();
  options.observer = {};
}

void Program::State::check(const std::vector<Values>& given,
                           const std::vector<std::span<float>>& results) const {
  if (given.size() != inputs.size() || results.size() != outputs.size()) {
    reject_argument("run: the program has {} inputs and {} outputs, and was given {} and {}", inputs.size(),
                    outputs.size(), given.size(), results.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (given[i].type == inputs[i].type() && std::cmp_equal(given[i].size, inputs[i].size())) continue;
    reject_argument("run: the input \"{}\" is {} {}, and was given {} values of {}",
                    declaration_of(inputs[i])->name, name_of(inputs[i].type()), describe(inputs[i].shape()),
                    given[i].size, name_of(given[i].type));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (std::ssize(results[i]) != outputs[i].size())
      reject_argument("run: output {} is {}, and was given room for {} values", i,
                      describe(outputs[i].shape()), results[i].size());
    const auto meets = [&](std::span<const std::byte> other) {
      return overlap(std::as_bytes(results[i]), other);
    };
    if (std::ranges::any_of(given, meets, bytes_of) ||
        std::ranges::any_of(std::span(results).first(i), meets,
                            [](auto each) { return std::as_bytes(each); })) {
      reject_argument("run: output {} overlaps an input or another output", i);
    }
  }
}

void Program::State::run(const std::vector<Values>& given, const std::vector<std::span<float>>& results,
                         std::span<double> ends) {
  check(given, results);
  std::vector<std::byte*> arrays;
  arrays.reserve(results.size() + plan.arguments.size());
  for (const std::span<float> result : results) arrays.push_back(reinterpret_cast<std::byte*>(result.data()));
  for (std::size_t i = 0; i < plan.arguments.size(); ++i) {
    const std::vector<std::int32_t>& integers = plan.arguments[i]->integers;
    const Values values = integers.empty() ? given[places[i]] : Values(integers);
    arrays.push_back(const_cast<std::byte*>(bytes_of(values).data()));
  }
  const std::scoped_lock lock(turns);
  program->use_arrays(arrays);
  program->time_kernels(ends);
  device->launch(*program, {});
  device->finish();
}

std::vector<std::vector<float>> Program::State::allocate_outputs() const {
  std::vector<std::vector<float>> results;
  results.reserve(outputs.size());
  for (const Array& output : outputs) results.emplace_back(output.size());
  return results;
}

}  // namespace pestle::graph
