#include "codegen/triton_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "codegen/function_names.hpp"

namespace pestle::codegen {
namespace {

constexpr std::string_view prelude =
#include "triton_prelude.inc"
    ;

/// Eight values for each thread of Triton's usual four waves of 32.
constexpr std::int64_t max_block = 1024;

std::int64_t block_for(std::int64_t columns) {
  return std::bit_ceil<std::uint64_t>(std::min(columns, max_block));
}

std::string literal(float value) {
  if (!std::isfinite(value)) return fmt::format("float(\"{}\")", value);
  return fmt::format("{:#}", double{value});
}

/// Which index is read for `index`; for the fill, one that is out of range.
std::string bounded(const std::string& index, std::int64_t size, std::int64_t offset, ir::Boundary boundary) {
  using ir::Boundary;
  if (boundary == Boundary::constant) return fmt::format("{} + {}", index, offset);
  if (boundary == Boundary::edge || size == 1)
    return fmt::format("clamped({} + {}, {})", index, offset, size);
  const std::int64_t period =
      boundary == Boundary::wrap ? size : 2 * size - (boundary == Boundary::reflect ? 2 : 0);
  // Triton's remainder keeps the sign, so it never gets a negative number.
  const std::string turned =
      fmt::format("({} + {}) % {}", index, (offset % period + period) % period, period);
  return boundary == Boundary::wrap ? turned
                                    : fmt::format("mirrored({}, {}, {})", turned, size,
                                                  period - (boundary == Boundary::symmetric ? 1 : 0));
}

class FunctionWriter {
 public:
  FunctionWriter(const SweptRegion& region, std::span<const float> constants)
      : region_(region), constants_(constants) {
    for (int input = 0; region.is_input(input); ++input) {
      if (!number_of(input)) parameters_.push_back(input);
    }
  }

  /// With `$` for its name.
  std::string text() && {
    std::string header = "def $_kernel(out, rows, head_sums";
    for (const int input : parameters_) header += fmt::format(", x{0}, x{0}_stride", input);
    line(0, "@triton.jit");
    line(0, header + "):");
    if (region_.is_pointwise()) {
      write_pointwise(region_.sweeps()[0]);
    } else {
      line(1, "row = tl.program_id(0).to(tl.int64)");
      for (const Sweep& sweep : region_.sweeps()) write_sweep(sweep);
    }
    write_launcher();
    return std::move(text_);
  }

 private:
  void line(int depth, const std::string& words) { text_ += std::string(4 * depth, ' ') + words + '\n'; }

  std::optional<float> number_of(int input) const {
    const device::Operand& operand = region_.region().inputs[input];
    const bool is_number = operand.space == device::Space::constants && operand.columns == 1 &&
                           operand.stride == 0 && !region_.region().shifts.contains(input);
    return is_number ? std::optional(constants_[operand.offset / sizeof(float)]) : std::nullopt;
  }

  /// Outside a sweep's loop there is no `column`, and nothing needs a mask.
  struct Place {
    int depth;
    std::int64_t columns;
    bool is_in_loop;
  };

  std::string column_of(int value, const Place& place) const {
    const std::int64_t own = region_.columns(value);
    return !place.is_in_loop ? "row * 0" : own == place.columns ? "column" : fmt::format("column % {}", own);
  }

  std::string load(int input, const Place& place) {
    if (const std::optional<float> number = number_of(input))
      return fmt::format("tl.full((), {}, tl.float32)", literal(*number));
    std::string row = "row";
    std::string column = column_of(input, place);
    std::vector<std::string> masks;
    if (place.is_in_loop) masks.emplace_back("inside");
    float fill = 0;
    if (const auto found = region_.region().shifts.find(input); found != region_.region().shifts.end()) {
      const ir::Shift& shift = found->second;
      fill = shift.fill;
      const auto move = [&](const std::string& index, std::int64_t size, std::int64_t offset) {
        const std::string name = fmt::format("i{}", indices_++);
        line(place.depth, fmt::format("{} = {}", name, bounded(index, size, offset, shift.boundary)));
        if (shift.boundary == ir::Boundary::constant)
          masks.push_back(fmt::format("({0} >= 0) & ({0} < {1})", name, size));
        return name;
      };
      for (const auto& [unit, size, offset] : row_shifts(shift)) {
        const std::string index = fmt::format("row // {} % {}", unit, size);
        row = fmt::format("({} + ({} - {}) * {})", row, move(index, size, offset), index, unit);
      }
      if (shift.offsets.back() != 0) column = move(column, shift.sizes.back(), shift.offsets.back());
    }
    const std::string address = fmt::format("x{0} + {1} * x{0}_stride + {2}", input, row, column);
    return masks.empty()
               ? fmt::format("tl.load({})", address)
               : fmt::format("tl.load({}, {}, {})", address, fmt::join(masks, " & "), literal(fill));
  }

  std::string head_place(int value) const {
    return fmt::format("head_sums + row * {} + {}", region_.head_sums(), region_.first_head(value));
  }

  std::string expression(int value, const Place& place) {
    if (region_.is_input(value)) return load(value, place);
    const ir::RegionStep& step = region_.step(value);
    if (step.op == ir::Op::head_sum) {
      return fmt::format("tl.load({} + {} // {}{})", head_place(value), column_of(value, place),
                         step.head_size, place.is_in_loop ? ", inside, 0.0" : "");
    }
    if (step.op > ir::Op::divide)
      return fmt::format("{}(v{})", function_name(step), fmt::join(step.operands, ", v"));
    return fmt::format("v{} {} v{}", step.operands[0],
                       "+-*/"[static_cast<int>(step.op) - static_cast<int>(ir::Op::add)], step.operands[1]);
  }

  void define(int value, const Place& place) {
    line(place.depth, fmt::format("v{} = {}", value, expression(value, place)));
  }

  void write_values(int depth, const Sweep& sweep) {
    for (const int value : sweep.values) {
      if (!hoisted_.contains(value)) define(value, {depth, sweep.columns, true});
    }
  }

  void write_pointwise(const Sweep& sweep) {
    line(1, fmt::format("index = tl.program_id(0).to(tl.int64) * {0} + tl.arange(0, {0})", max_block));
    line(1, fmt::format("row, column = index // {0}, index % {0}", sweep.columns));
    line(1, "inside = row < rows");
    write_values(1, sweep);
    line(1, fmt::format("tl.store(out + index, v{}, inside)", sweep.operand));
  }

  /// Over `count` columns from `start`.
  void write_loop(int depth, const Sweep& sweep, std::int64_t count, const std::string& start) {
    line(depth, fmt::format("for first in range(0, {}, {}):", count, block_for(count)));
    line(depth + 1, fmt::format("inside = first + tl.arange(0, {}) < {}", block_for(count), count));
    line(depth + 1,
         fmt::format("column = ({}first + tl.arange(0, {})).to(tl.int64)", start, block_for(count)));
    write_values(depth + 1, sweep);
  }

  /// Gives the expression of its result.
  std::string write_reduction(int depth, const Sweep& sweep, std::int64_t count, const std::string& start) {
    const bool takes_maximum = region_.step(sweep.result).op == ir::Op::row_max;
    const std::string nothing = literal(takes_maximum ? -INFINITY : 0);
    const std::string own = fmt::format("own{}", sweep.result);
    line(depth, fmt::format("{} = tl.full(({},), {}, tl.float32)", own, block_for(count), nothing));
    write_loop(depth, sweep, count, start);
    const std::string next = fmt::format("tl.where(inside, v{}, {})", sweep.operand, nothing);
    line(depth + 1, takes_maximum ? fmt::format("{0} = maximum({0}, {1})", own, next)
                                  : fmt::format("{} += {}", own, next));
    return fmt::format("{}({})", takes_maximum ? "largest" : "tl.sum", own);
  }

  void write_sweep(const Sweep& sweep) {
    for (const int value : sweep.values) {
      if (region_.columns(value) == 1 && hoisted_.insert(value).second) define(value, {1, 1, false});
    }
    if (sweep.result < 0) {
      write_loop(1, sweep, sweep.columns, "");
      line(2, fmt::format("tl.store(out + row * {} + column, v{}, inside)", sweep.columns, sweep.operand));
    } else if (const std::int64_t head_size = region_.step(sweep.result).head_size; head_size == 0) {
      line(1, fmt::format("v{} = {}", sweep.result, write_reduction(1, sweep, sweep.columns, "")));
    } else {
      line(1, fmt::format("for head in range({}):", sweep.columns / head_size));
      const std::string sum = write_reduction(2, sweep, head_size, fmt::format("head * {} + ", head_size));
      line(2, fmt::format("tl.store({} + head, {})", head_place(sweep.result), sum));
      line(1, "tl.debug_barrier()");
    }
  }

  void write_launcher() {
    std::vector<std::string> names;
    std::vector<std::string> inputs;
    for (const int input : parameters_) {
      names.push_back(fmt::format("x{}", input));
      inputs.push_back(fmt::format("(x{}, {})", input, region_.columns(input)));
    }
    const std::int64_t columns = region_.sweeps().back().columns;
    line(0, fmt::format("\n\ndef $({}):", fmt::join(names, ", ")));
    line(1, fmt::format("return launch($_kernel, [{}], {}, {})", fmt::join(inputs, ", "), columns,
                        region_.is_pointwise() ? fmt::format("block={}", max_block)
                                               : fmt::format("heads={}", region_.head_sums())));
  }

  const SweptRegion& region_;
  std::span<const float> constants_;
  std::vector<int> parameters_;
  std::set<int> hoisted_;  // Those that are the same all along a row.
  int indices_ = 0;
  std::string text_;
};

}  // namespace

std::string TritonSource::add(const SweptRegion& region, std::span<const float> constants) {
  const auto [entry, is_new] =
      names_.try_emplace(FunctionWriter(region, constants).text(), fmt::format("region_{}", names_.size()));
  if (is_new) {
    functions_ += "\n\n";
    for (const char letter : entry->first)
      functions_ += letter == '$' ? entry->second : std::string(1, letter);
  }
  return entry->second;
}

std::string TritonSource::text() const { return std::string(prelude) + functions_; }

}  // namespace pestle::codegen
