// Random fused regions, and a way to run one alone. They are the same with any standard library.
#pragma once

#include <algorithm>
#include <random>
#include <vector>

#include "base/error.hpp"
#include "compiler/fusion.hpp"
#include "cpu/regions.hpp"
#include "ir/interpreter.hpp"
#include "ir/ops.hpp"
#include "ir/ops/region.hpp"

namespace pestle::test {

/// Every fusable operation but sine and cosine, on constants of several widths. No step magnifies an error
/// much.
class RandomRegion {
 public:
  explicit RandomRegion(int seed) : generator_(seed) {
    rows_ = 1 + below(3);
    head_ = 1 + below(below(4) == 0 ? 150 : 20);
    // Some rows, and some heads, are longer than a block of a sum.
    if (seed % 32 == 0) head_ += below(5000);
    heads_ = 1 + below(4);
    values_ = {leaf(rows_, head_ * heads_)};
    for (int steps = 1 + below(below(4) == 0 ? 40 : 8); steps > 0; --steps) values_.push_back(next());
    // This keeps many values waiting at once.
    result_ = values_.back();
    for (int more = below(12); more > 0; --more) result_ = pick() - result_ * ir::scalar(0.5F);
  }

  const ir::Value& graph() const { return result_; }

 private:
  int below(std::size_t limit) { return static_cast<int>(generator_() % limit); }
  ir::Value pick() { return below(2) == 0 ? values_.back() : values_[below(values_.size())]; }

  ir::Value leaf(std::int64_t rows, std::int64_t columns) {
    std::vector<float> values(rows * columns);
    for (float& value : values) value = static_cast<float>(below(1 << 24)) * 0x1p-23F - 1;
    return ir::constant(std::move(values), rows);
  }

  ir::Value next() {
    const ir::Value x = pick();
    const ir::Value y = pick();
    const std::int64_t columns = x->shape.columns;
    const std::int64_t head = columns == 1 ? 1 : below(4) == 0 ? heads_ : head_;
    const auto share = [](std::int64_t count) { return ir::scalar(1 / static_cast<float>(count)); };
    const std::int64_t other = 1 + below(70);
    switch (below(16)) {
      case 0: return (x + y) * share(2);
      case 1: return x * leaf(rows_, below(2) == 0 ? columns : 1);
      case 2: return x / sqrt(y * y + ir::scalar(1));
      case 3: return activate(static_cast<Activation>(1 + below(6)), x);
      case 4: return row_sum(x) * share(columns);
      case 5: return head_sum(x, head) * share(head);
      case 6: return x * leaf(1, head);
      case 7: return x - activate(Activation::tanh, leaf(1, head));
      case 8: return x + row_sum(leaf(rows_, other)) * share(other);
      case 9: return make(below(2) == 0 ? ir::Op::maximum : ir::Op::minimum, {x, y});
      case 10: return make(ir::Op::row_max, {x});
      case 11: return make(ir::Op::exp, {activate(Activation::tanh, x) - ir::scalar(1)});
      case 12: return make(ir::Op::log, {make(ir::Op::abs, {x}) + ir::scalar(0.5F)});
      case 13:
      case 14: {
        const ir::Shift shift{
            {rows_, columns}, {below(3) - 1, below(21) - 10}, static_cast<ir::Boundary>(below(5)), 0.5F};
        return x * make(ir::Op::shift, {leaf(rows_, columns)}, shift);
      }
      default: return leaf(rows_, head_ * heads_) - x;
    }
  }

  std::mt19937 generator_;
  std::int64_t rows_;
  std::int64_t head_;
  std::int64_t heads_;
  std::vector<ir::Value> values_;
  ir::Value result_;
};

struct RegionResult {
  std::vector<float> values;
  bool was_generated = false;
};

/// Runs the region that `graph` ends with, on rows that have no alignment. Throws if it writes beside its
/// result.
inline RegionResult run_last_region(const ir::Value& graph, Isa isa, bool jit) {
  constexpr std::int64_t gap = 17;
  constexpr float untouched = 1e30F;
  std::vector<float> memory;
  const auto place = [&](const ir::Shape& shape, std::span<const float> values) {
    const device::Operand operand{device::Space::arena, std::ssize(memory) * 4,
                                  shape.rows.count == 1 ? 0 : shape.columns + gap, shape.columns};
    for (; !values.empty(); values = values.subspan(shape.columns)) {
      memory.insert(memory.end(), values.begin(), values.begin() + shape.columns);
      memory.insert(memory.end(), gap, untouched);
    }
    return operand;
  };
  const ir::Value node = compiler::fuse_regions(graph);
  const auto [rows, columns] = node->shape;
  device::Region region{{}, node->get<ir::Region>()};
  for (const ir::Value& input : node->inputs) {
    const bool is_shift = input->op == ir::Op::shift;
    if (is_shift) region.shifts.emplace(region.inputs.size(), input->get<ir::Shift>());
    region.inputs.push_back(place(input->shape, interpret(is_shift ? input->inputs[0] : input)));
  }
  const device::Kernel kernel{region, rows, place(node->shape, std::vector(rows.count * columns, untouched))};
  const std::vector<float> before = memory;

  const cpu::RegionRunner runner({&kernel, 1}, isa, jit);
  ThreadPool pool(1);
  std::vector<std::byte> scratch(runner.scratch_bytes() + gap, std::byte{0xff});
  cpu::Context context{isa, pool, {}, scratch.data(), runner.scratch_bytes(), {}};
  context.buffers[static_cast<std::size_t>(device::Space::arena)] =
      reinterpret_cast<std::byte*>(memory.data());
  runner.run(kernel, rows.count, context);

  RegionResult result{.was_generated = runner.is_generated(kernel)};
  for (std::int64_t row = 0; row < rows.count; ++row) {
    float* const out = context.row(kernel.out, row);
    result.values.insert(result.values.end(), out, out + columns);
    std::fill_n(out, columns, untouched);
  }
  if (memory != before || std::count(scratch.end() - gap, scratch.end(), std::byte{0xff}) != gap)
    throw Error("a region wrote outside its result");
  return result;
}

}  // namespace pestle::test
