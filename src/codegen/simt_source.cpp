#include "codegen/simt_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "codegen/function_names.hpp"

namespace pestle::codegen {
namespace {

constexpr std::size_t max_lines = 1024;
constexpr int max_head_sums = 4096;

std::string boundary_of(const ir::Shift& shift) {
  constexpr std::array names{"constant", "edge", "wrap", "reflect", "symmetric"};
  return fmt::format("Boundary::{}", names.at(static_cast<int>(shift.boundary)));
}

class KernelWriter {
 public:
  explicit KernelWriter(const SweptRegion& region) : region_(region) {}

  std::string body() && {
    if (region_.is_pointwise()) {
      const Sweep& only = region_.sweeps()[0];
      line(1,
           fmt::format("store_everywhere(a.out, a.rows, {}, [&](Index row, Index column) {{", only.columns));
      write_values(2, only);
      line(1, "});");
    } else {
      line(1,
           fmt::format("constexpr int team = {};", region_.suits_a_wave() ? "wave_size" : "block_threads"));
      line(1,
           fmt::format("auto& shared = shared_memory<SweepShared<{}>>();", std::max(region_.head_sums(), 1)));
      line(1, "for_each_row<team>(a.rows, [&](Index row, int member) {");
      for (const Sweep& sweep : region_.sweeps()) write_sweep(sweep);
      line(1, "});");
    }
    return std::move(text_);
  }

 private:
  void line(int depth, const std::string& words) { text_ += std::string(2 * depth, ' ') + words + '\n'; }

  std::string column_of(int value, const Sweep& sweep) const {
    const std::int64_t own = region_.columns(value);
    return own == 1 ? "0" : own == sweep.columns ? "column" : fmt::format("column % {}", own);
  }

  std::string load(int input, std::string column) const {
    const auto found = region_.region().shifts.find(input);
    if (found == region_.region().shifts.end()) return fmt::format("a.inputs[{}][row][{}]", input, column);
    const ir::Shift& shift = found->second;
    std::string row = "row";
    for (const auto& [unit, size, offset] : row_shifts(shift))
      row = fmt::format("shifted_row({}, {}, {}, {}, {})", row, unit, size, offset, boundary_of(shift));
    if (shift.offsets.back() != 0)
      column = fmt::format("bounded({} + {}LL, {}, {})", column, shift.offsets.back(), shift.sizes.back(),
                           boundary_of(shift));
    return fmt::format("read_or_fill(a.inputs[{}], {}, {}, from_bits({:#x}U))", input, row, column,
                       std::bit_cast<std::uint32_t>(shift.fill));
  }

  std::string expression(int value, const Sweep& sweep) const {
    if (region_.is_input(value)) return load(value, column_of(value, sweep));
    const ir::RegionStep& step = region_.step(value);
    if (step.op == ir::Op::head_sum) {
      return fmt::format("shared.head_sums[{} + static_cast<int>({}) / {}]", region_.first_head(value),
                         column_of(value, sweep), step.head_size);
    }
    return fmt::format("{}(v{})", function_name(step), fmt::join(step.operands, ", v"));
  }

  void define(int depth, int value, const Sweep& sweep) {
    line(depth, fmt::format("const float v{} = {};", value, expression(value, sweep)));
  }

  void write_values(int depth, const Sweep& sweep) {
    for (const int value : sweep.values) {
      if (!hoisted_.contains(value)) define(depth, value, sweep);
    }
    line(depth, fmt::format("return v{};", sweep.operand));
  }

  void write_sweep(const Sweep& sweep) {
    for (const int value : sweep.values) {
      if (region_.columns(value) == 1 && hoisted_.insert(value).second) define(2, value, sweep);
    }
    std::string start = fmt::format("store_row<team>(a.out[row], {}, member", sweep.columns);
    std::string end = "});";
    const ir::RegionStep* step = sweep.result < 0 ? nullptr : &region_.step(sweep.result);
    if (step != nullptr && step->op == ir::Op::head_sum) {
      start = fmt::format("sum_heads({}, {}", sweep.columns, step->head_size);
      end = fmt::format("}}, [&](int head, float sum) {{ shared.head_sums[{} + head] = sum; }});",
                        region_.first_head(sweep.result));
    } else if (step != nullptr) {
      start = fmt::format("const float v{} = reduce_row<team>({}, member, {}(), shared.results", sweep.result,
                          sweep.columns, step->op == ir::Op::row_sum ? "Sum" : "Maximum");
    }
    line(2, start + ", [&](Index column) {");
    write_values(3, sweep);
    line(2, end);
  }

  const SweptRegion& region_;
  std::set<int> hoisted_;  // Those that are the same all along a row.
  std::string text_;
};

}  // namespace

std::optional<std::string> SimtSource::add(const SweptRegion& region) {
  const std::size_t inputs = region.region().inputs.size();
  std::size_t lines = 0;
  for (const Sweep& sweep : region.sweeps()) lines += sweep.values.size() + 1;
  if (inputs > max_generated_inputs || lines > max_lines || region.head_sums() > max_head_sums)
    return std::nullopt;
  const auto [entry, is_new] = names_.try_emplace(
      fmt::format(", block_threads, GeneratedArguments<{}>) {{\n{}}}\n", inputs, KernelWriter(region).body()),
      fmt::format("region_{}", names_.size()));
  if (is_new) kernels_ += fmt::format("\nPESTLE_KERNEL({}{}", entry->second, entry->first);
  return entry->second;
}

std::string SimtSource::text() const {
  return fmt::format(
      "#include \"gpu/kernels/sweeps.hpp\"\n\nnamespace pestle::gpu {{\n{}\n}}  // namespace pestle::gpu\n",
      kernels_);
}

}  // namespace pestle::codegen
