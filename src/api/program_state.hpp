// What the public Program holds.
#pragma once

#include "compiler/plan.hpp"
#include "loading/turns.hpp"
#include "pestle/graph.hpp"

namespace pestle::graph {

struct [[gnu::visibility("hidden")]] Program::State {
  State(const std::vector<Array>& given_inputs, const std::vector<Array>& given_outputs,
        const LoadOptions& given_options);

  void check(const std::vector<Values>& given, const std::vector<std::span<float>>& results) const;
  /// `ends` is as `device::Program::time_kernels` takes it.
  void run(const std::vector<Values>& given, const std::vector<std::span<float>>& results,
           std::span<double> ends = {});
  std::vector<std::vector<float>> allocate_outputs() const;

  std::vector<Array> inputs;
  std::vector<Array> outputs;
  LoadOptions options;
  ir::Value graph;
  compiler::Plan plan;
  std::vector<std::size_t> places;  // Which input each of the plan's arguments is, unless it is a constant.
  std::unique_ptr<device::Device> device;
  std::unique_ptr<device::Buffer> weights;
  std::unique_ptr<device::Buffer> constants;
  std::unique_ptr<device::Buffer> arena;
  std::unique_ptr<device::Program> program;
  Turns turns;
};

}  // namespace pestle::graph
