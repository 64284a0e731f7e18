#include "cpu/regions.hpp"

#include <algorithm>

namespace pestle::cpu {
namespace {

using device::Operand;

/// A piece's inputs and its steps then fit the L1 cache.
constexpr std::int64_t max_piece_values = 1024;
constexpr std::int64_t line_values = 16;

bool is_pointwise(const device::Region& region, const Operand& out) {
  const auto is_plain = [&](std::int64_t columns) { return columns == out.columns || columns == 1; };
  return std::ranges::all_of(region.steps, ir::is_elementwise, &ir::RegionStep::op) &&
         std::ranges::all_of(region.inputs, is_plain, &Operand::columns);
}

bool can_join_rows(const device::Region& region, const Operand& out) {
  const auto is_flat = [&](const Operand& operand) {
    return operand.stride == 0 ? operand.columns == 1
                               : operand.stride == out.columns && operand.columns == out.columns;
  };
  return region.shifts.empty() && is_flat(out) && std::ranges::all_of(region.inputs, is_flat);
}

device::Region narrowed(device::Region region, std::vector<bool> is_wide, std::int64_t width) {
  for (std::size_t i = 0; i < region.inputs.size(); ++i)
    region.inputs[i] = {.columns = is_wide[i] ? width : 1};
  for (ir::RegionStep& step : region.steps) {
    is_wide.push_back(is_wide[step.operands.front()] || is_wide[step.operands.back()]);
    step.columns = is_wide.back() ? width : 1;
  }
  return region;
}

/// A thread's scratch has the address of each buffer, a piece for each shifted input, and the function's
/// workspace.
std::int64_t address_values(const device::Region& region) {
  return round_up((std::ssize(region.inputs) + 1) * sizeof(float*) / sizeof(float), line_values);
}

/// Where a shifted row has these columns. They are put in `spare` if some lie beyond an end.
float* read_shifted(const ir::Shift& shift, const Operand& operand, std::int64_t row, Range columns,
                    float* spare, const Context& context) {
  const std::optional<std::int64_t> source_row = shift.source_row(row);
  if (!source_row) {
    std::fill_n(spare, columns.size(), shift.fill);
    return spare;
  }
  float* const from = context.row(operand, *source_row);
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

}  // namespace

RegionRunner::RegionRunner(std::span<const device::Kernel> kernels, Isa isa, bool jit)
    : first_(kernels.data()), functions_(isa, jit), cuts_(kernels.size()) {
  for (const device::Kernel& kernel : kernels) {
    const auto* region = std::get_if<device::Region>(&kernel.operation);
    if (region == nullptr) continue;
    const Cut& made = cuts_[&kernel - first_] = cut(kernel);
    std::int64_t values = address_values(*region);
    for (const auto& [input, shift] : region->shifts)
      values += round_up(made.width < made.columns ? made.width : shift.sizes.back(), line_values);
    scratch_bytes_ = std::max<std::int64_t>(
        scratch_bytes_,
        values * sizeof(float) + std::max(made.whole->workspace_bytes(), made.last->workspace_bytes()));
  }
}

RegionRunner::Cut RegionRunner::cut(const device::Kernel& kernel) {
  const auto& region = std::get<device::Region>(kernel.operation);
  const Operand& out = kernel.out;
  const bool is_free = kernel.rows.kind == ir::Rows::Kind::fixed && is_pointwise(region, out);
  const bool joins = is_free && kernel.rows.count > 1 && can_join_rows(region, out);
  Cut cut{.columns = joins ? kernel.rows.count * out.columns : out.columns};
  cut.width = is_free ? std::min(cut.columns, max_piece_values) : cut.columns;
  for (const Operand& input : region.inputs)
    cut.is_wide.push_back(joins ? input.stride != 0 : input.columns > 1);
  if (cut.width == out.columns && !joins) {
    cut.whole = cut.last = functions_.find_or_make(region, out);
    return cut;
  }
  const auto function_of = [&](std::int64_t width) {
    return functions_.find_or_make(narrowed(region, cut.is_wide, width), {.columns = width});
  };
  cut.whole = function_of(cut.width);
  cut.last = function_of((cut.columns - 1) % cut.width + 1);
  return cut;
}

void RegionRunner::run_pieces(const device::Kernel& kernel, const Cut& cut, Range pieces, float* scratch,
                              const Context& context) {
  const auto& region = std::get<device::Region>(kernel.operation);
  const std::span buffers(reinterpret_cast<float**>(scratch), region.inputs.size() + 1);
  const std::int64_t pieces_in_row = ceil_div(cut.columns, cut.width);
  const std::int64_t together = pieces_in_row == 1 && region.shifts.empty() ? pieces.size() : 1;
  for (std::int64_t piece = pieces.begin; piece < pieces.end; piece += together) {
    const std::int64_t row = piece / pieces_in_row;
    const std::int64_t begin = piece % pieces_in_row * cut.width;
    const std::int64_t end = std::min(begin + cut.width, cut.columns);
    for (std::size_t i = 0; i < region.inputs.size(); ++i)
      buffers[i] = context.row(region.inputs[i], row) + (cut.is_wide[i] ? begin : 0);
    buffers.back() = context.row(kernel.out, row) + begin;
    float* spare = scratch + address_values(region);
    for (const auto& [i, shift] : region.shifts) {
      const Range columns =
          pieces_in_row > 1 && cut.is_wide[i] ? Range{begin, end} : Range{0, shift.sizes.back()};
      buffers[i] = read_shifted(shift, region.inputs[i], row, columns, spare, context);
      spare += round_up(columns.size(), line_values);
    }
    (*(end == cut.columns ? cut.last : cut.whole))(together, buffers, spare);
  }
}

void RegionRunner::run(const device::Kernel& kernel, std::int64_t rows, const Context& context) const {
  const Cut& cut = cuts_[&kernel - first_];
  const std::int64_t pieces =
      (cut.columns == kernel.out.columns ? rows : 1) * ceil_div(cut.columns, cut.width);
  const auto& inputs = std::get<device::Region>(kernel.operation).inputs;
  const std::int64_t read = cut.width < cut.columns ? cut.width : inputs.front().columns;
  context.for_row_ranges(pieces, std::max(read, cut.whole->widest_step()), [&](Range part, int thread) {
    run_pieces(kernel, cut, part, context.scratch_of(thread), context);
  });
}

}  // namespace pestle::cpu
