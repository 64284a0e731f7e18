#include "support/regions.hpp"

#include "compiler/compile.hpp"
#include "gpu/gpu_device.hpp"
#include "gpu/on_gpus.hpp"
#include "support/floats.hpp"

namespace pestle::gpu {
namespace {

using ir::Value;

/// The last region of each graph as the result of an array program, so that one module has them all.
class RegionProgram {
 public:
  explicit RegionProgram(const std::vector<Value>& graphs) {
    std::vector<Value> results;
    for (const Value& graph : graphs) {
      const Value fused = compiler::fuse_regions(graph);
      std::vector<Value> operands;
      for (const Value& operand : fused->inputs) {
        const bool is_shift = operand->op == ir::Op::shift;
        const Value& source = is_shift ? operand->inputs[0] : operand;
        const Value folded = ir::constant(interpret(source), source->shape.rows.count);
        operands.push_back(is_shift ? with_inputs(operand, {folded}) : folded);
      }
      results.push_back(with_inputs(fused, operands));
    }
    graph_ = make(ir::Op::results, results);
  }

  std::vector<float> expected() const { return interpret(graph_); }

  std::vector<float> run(device::Device& device) const {
    const compiler::Plan plan = compiler::lower(graph_, device, {});
    const auto constants = device.allocate(std::ssize(plan.constants) * sizeof(float));
    device.upload(std::as_bytes(std::span(plan.constants)), *constants, 0);
    device::Bindings bindings{.array_bytes = plan.array_bytes};
    bindings.buffers.fill(constants.get());
    const auto program = device.load(plan.kernels, bindings);
    std::vector<float> all(expected().size());
    std::vector<std::byte*> arrays{reinterpret_cast<std::byte*>(all.data())};
    for (const std::int64_t bytes : plan.array_bytes) arrays.push_back(arrays.back() + bytes);
    program->use_arrays(arrays);
    device.launch(*program, {});
    device.finish();
    return all;
  }

 private:
  Value graph_;
};

std::vector<Value> random_regions(int count) {
  std::vector<Value> graphs;
  graphs.reserve(count);
  for (int seed = 0; seed < count; ++seed) graphs.push_back(test::RandomRegion(seed).graph());
  return graphs;
}

PESTLE_ON_GPUS(Regions);

TEST_P(Regions, InterpretedOnesAreRight) {
  const RegionProgram program(random_regions(150));
  EXPECT_TRUE(test::all_close(program.run(*open()), program.expected(), 1e-5F));
}

TEST_P(Regions, CompiledOnesHaveTheSameBits) {
  const RegionProgram program(random_regions(33));
  EXPECT_TRUE(test::same_bits(program.run(*open(true)), program.run(*open())));
}

TEST_P(Regions, TakeMoreRowsThanTheGridHasBlocks) {
  test::Random random(1);
  const Value x = ir::constant(random.normal(700 * 260), 700);
  const RegionProgram program({x - head_sum(x, 26) / row_sum(x * x), x * x + x, x + head_sum(x, 13)});
  EXPECT_TRUE(test::all_close(program.run(*open()), program.expected(), 1e-5F));
}

TEST_P(Regions, KeepMoreValuesThanLdsHasSlots) {
  test::Random random(1);
  const Value x = ir::constant(random.normal(3 * 300), 3);
  std::vector<Value> waiting{x};
  for (int i = 0; i < 40; ++i) waiting.push_back(sin(waiting.back()) + ir::scalar(0.1F));
  Value result = waiting.back();
  for (; !waiting.empty(); waiting.pop_back()) result = result * ir::scalar(0.5F) + waiting.back();
  const RegionProgram program({result});
  EXPECT_TRUE(test::all_close(program.run(*open()), program.expected(), 1e-5F));
}

}  // namespace
}  // namespace pestle::gpu
