#include "cpu/regions.hpp"

#include <algorithm>

#include "cpu/shifted_rows.hpp"

namespace pestle::cpu {
namespace {

using device::Operand;

/// A piece's inputs and its steps then fit the L1 cache.
constexpr std::int64_t max_piece_values = 1024;
/// A stencil takes a band of each plane in turn, so that its neighbours in other planes are still in L2.
constexpr std::int64_t band_values = 24 << 10;
constexpr std::int64_t line_values = 16;

/// Too large for a core's share of the last cache, on most processors.
bool is_far(const device::Kernel& kernel, const Operand& operand) {
  constexpr std::int64_t least_values = 4 << 20;
  return operand.stride != 0 && kernel.rows.count * operand.columns >= least_values;
}

/// Of several shifts of one array, the others read what the foremost has brought in.
std::vector<int> far_inputs(const device::Kernel& kernel) {
  const auto& region = std::get<device::Region>(kernel.operation);
  const auto lead_of = [&](int input) {
    const auto shift = region.shifts.find(input);
    if (shift == region.shifts.end()) return std::int64_t{0};
    const std::vector<std::int64_t> units = ir::Layout::dense(shift->second.sizes).strides;
    std::int64_t lead = 0;
    for (std::size_t axis = 0; axis < units.size(); ++axis)
      lead += shift->second.offsets[axis] % shift->second.sizes[axis] * units[axis];
    return lead;
  };
  std::map<std::tuple<device::Space, int, std::int64_t>, int> foremost;
  for (int i = 0; i < std::ssize(region.inputs); ++i) {
    if (!is_far(kernel, region.inputs[i])) continue;
    int& known = foremost.try_emplace(region.inputs[i].start(), i).first->second;
    if (lead_of(i) > lead_of(known)) known = i;
  }
  std::vector<int> inputs;
  inputs.reserve(foremost.size());
  for (const auto& [start, input] : foremost) inputs.push_back(input);
  std::ranges::sort(inputs);
  return inputs;
}

/// 1 if it has no grid.
std::int64_t rows_in_plane(const device::Region& region) {
  if (region.shifts.empty()) return 1;
  const std::vector<std::int64_t>& sizes = region.shifts.begin()->second.sizes;
  return sizes.size() < 2 ? 1 : sizes.end()[-2];
}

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
        scratch_bytes_, values * sizeof(float) + std::max(made.plain.whole->workspace_bytes(),
                                                          made.plain.last->workspace_bytes()));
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
  codegen::Streaming streaming{.prefetched = far_inputs(kernel), .is_sequential = region.shifts.empty()};
  const bool keeps_rows = cut.width == out.columns && !joins;
  cut.shifts_in_code = keeps_rows && can_shift_in_code(region) &&
                       functions_.find_or_make(region, out, streaming)->is_generated();
  const device::Region unshifted{region.inputs, region.steps};
  const auto function_of = [&](std::int64_t width) {
    if (keeps_rows) return functions_.find_or_make(cut.shifts_in_code ? region : unshifted, out, streaming);
    return functions_.find_or_make(narrowed(unshifted, cut.is_wide, width), {.columns = width}, streaming);
  };
  const auto functions = [&] {
    return Functions{function_of(cut.width), function_of((cut.columns - 1) % cut.width + 1)};
  };
  cut.plain = functions();
  streaming.bypasses_caches = is_far(kernel, out) && cut.columns % 4 == 0 && (joins || out.stride % 4 == 0);
  if (!streaming.bypasses_caches) return cut;
  // The longer code may pass the limit, and precompiled loops neither shift nor fit the same scratch.
  if (const Functions made = functions(); made.whole->is_generated() && made.last->is_generated())
    cut.bypassing = made;
  return cut;
}

void RegionRunner::run_pieces(const device::Kernel& kernel, const Cut& cut, Range pieces, float* scratch,
                              const Context& context) {
  const auto& region = std::get<device::Region>(kernel.operation);
  const std::span buffers(reinterpret_cast<float**>(scratch), region.inputs.size() + 1);
  const bool bypasses = cut.bypassing && reinterpret_cast<std::uintptr_t>(context.row(kernel.out)) % 16 == 0;
  const Functions& functions = bypasses ? *cut.bypassing : cut.plain;
  const std::int64_t pieces_in_row = ceil_div(cut.columns, cut.width);
  for (std::int64_t piece = pieces.begin, together = 0; piece < pieces.end; piece += together) {
    together = pieces_in_row == 1 && (region.shifts.empty() || cut.shifts_in_code) ? pieces.end - piece : 1;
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
      buffers[i] = cut.shifts_in_code
                       ? source_of(shift, region.inputs[i], row, columns.size(), spare, context)
                       : read_shifted(shift, region.inputs[i], row, columns, spare, context);
      if (together > 1) together = std::min(together, consecutive_rows(shift, row));
      spare += round_up(columns.size(), line_values);
    }
    (*(end == cut.columns ? functions.last : functions.whole))(together, buffers, spare);
  }
  if (bypasses) codegen::finish_streaming();
}

void RegionRunner::run(const device::Kernel& kernel, std::int64_t rows, const Context& context) const {
  const Cut& cut = cuts_[&kernel - first_];
  const std::int64_t pieces =
      (cut.columns == kernel.out.columns ? rows : 1) * ceil_div(cut.columns, cut.width);
  const auto run_part = [&](Range part, int thread) {
    run_pieces(kernel, cut, part, context.scratch_of(thread), context);
  };
  const auto& region = std::get<device::Region>(kernel.operation);
  const std::int64_t plane_rows = rows_in_plane(region);
  if (const std::int64_t bands = std::min(plane_rows, plane_rows * cut.columns / band_values);
      bands > 1 && rows > plane_rows) {
    const std::int64_t planes = rows / plane_rows;
    const std::int64_t each = pieces / planes;
    return context.pool.run(bands * planes, [&](std::int64_t task, int thread) {
      const Range band = even_part(each, bands, task / planes);
      run_part({task % planes * each + band.begin, task % planes * each + band.end}, thread);
    });
  }
  const std::int64_t read = cut.width < cut.columns ? cut.width : region.inputs.front().columns;
  context.for_row_ranges(pieces, std::max(read, cut.plain.whole->widest_step()), run_part);
}

}  // namespace pestle::cpu
