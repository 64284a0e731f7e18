#include "cpu/shifted_rows.hpp"

#include <cstdlib>

namespace pestle::cpu {

bool can_shift_in_code(const device::Region& region) {
  static constexpr std::int64_t max_offset = 8;
  std::vector<std::int64_t> columns;
  columns.reserve(region.inputs.size() + region.steps.size());
  for (const device::Operand& input : region.inputs) columns.push_back(input.columns);
  for (const ir::RegionStep& step : region.steps) {
    const std::int64_t last = columns[step.operands.back()];
    if (step.op == ir::Op::head_sum || (last > 1 && last < step.columns)) return region.shifts.empty();
    columns.push_back(step.columns);
  }
  return std::ranges::all_of(region.shifts, [](const auto& entry) {
    return std::abs(entry.second.offsets.back()) <= std::min(max_offset, entry.second.sizes.back() - 1);
  });
}

std::int64_t consecutive_rows(const ir::Shift& shift, std::int64_t row) {
  if (shift.sizes.size() < 2 || !shift.source_row(row)) return 1;
  const std::int64_t size = shift.sizes.end()[-2];
  const std::int64_t source = row % size + shift.offsets.end()[-2];
  return source < 0 || source >= size ? 1 : size - std::max(source, row % size);
}

float* source_of(const ir::Shift& shift, const device::Operand& operand, std::int64_t row,
                 std::int64_t columns, float* spare, const Context& context) {
  if (const std::optional<std::int64_t> source_row = shift.source_row(row))
    return context.row(operand, *source_row);
  std::fill_n(spare, columns, shift.fill);
  return spare;
}

float* read_shifted(const ir::Shift& shift, const device::Operand& operand, std::int64_t row, Range columns,
                    float* spare, const Context& context) {
  float* const from = source_of(shift, operand, row, columns.size(), spare, context);
  if (from == spare) return spare;
  const std::int64_t offset = shift.offsets.back();
  const Range inside{std::clamp(-offset, columns.begin, columns.end),
                     std::clamp(operand.columns - offset, columns.begin, columns.end)};
  if (inside == columns) return from + columns.begin + offset;
  if (inside.size() > 0)
    std::copy_n(from + inside.begin + offset, inside.size(), spare + inside.begin - columns.begin);
  for (const Range outside : {Range{columns.begin, inside.begin}, Range{inside.end, columns.end}}) {
    for (std::int64_t column = outside.begin; column < outside.end; ++column) {
      const std::optional<std::int64_t> source = shift.source(shift.sizes.size() - 1, column);
      spare[column - columns.begin] = source ? from[*source] : shift.fill;
    }
  }
  return spare;
}

}  // namespace pestle::cpu
