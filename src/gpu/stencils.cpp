#include "gpu/stencils.hpp"

#include <bit>
#include <limits>

#include "gpu/kernels/array_arguments.hpp"

namespace pestle::gpu {
namespace {

constexpr std::size_t max_terms = 1024;
/// With less, most of a tile would be halo or idle threads.
constexpr std::int64_t least_edge = 4;

bool is_number(const device::Region& region, int value) {
  return value < std::ssize(region.inputs) && region.inputs[value].columns == 1 &&
         region.inputs[value].stride == 0 && !region.shifts.contains(value);
}

/// Whether every input but the numbers is the same grid, read under one rule.
bool reads_one_grid(const device::Region& region) {
  const int first = region.shifts.begin()->first;
  const ir::Shift& grid = region.shifts.begin()->second;
  const auto place_of = [&](int input) {
    return std::tuple(region.inputs[input].start(), region.inputs[input].stride,
                      region.inputs[input].columns);
  };
  for (int input = 0; input < std::ssize(region.inputs); ++input) {
    if (!is_number(region, input) && place_of(input) != place_of(first)) return false;
  }
  return std::ranges::all_of(region.shifts, [&](const auto& entry) {
    const ir::Shift& shift = entry.second;
    return shift.sizes == grid.sizes && shift.boundary == grid.boundary &&
           std::bit_cast<Word>(shift.fill) == std::bit_cast<Word>(grid.fill) &&
           std::all_of(shift.offsets.begin(), shift.offsets.end() - 3, std::logical_not());
  });
}

/// Empty if the region is not linear in that way.
std::vector<Stencil::Term> expand(const device::Region& region) {
  std::vector<std::vector<Stencil::Term>> sums(region.inputs.size());
  for (int input = 0; input < std::ssize(sums); ++input) {
    if (!is_number(region, input)) sums[input] = {{input, std::nullopt}};
  }
  for (const ir::RegionStep& step : region.steps) {
    const auto [wide, other] = is_number(region, step.operands.front())
                                   ? std::pair(step.operands.back(), step.operands.front())
                                   : std::pair(step.operands.front(), step.operands.back());
    std::vector<Stencil::Term> terms = sums[wide];
    if (terms.empty() || terms.size() + sums[other].size() > max_terms) return {};
    if (step.op == ir::Op::add && !is_number(region, other)) {
      terms.insert(terms.end(), sums[other].begin(), sums[other].end());
    } else if (step.op == ir::Op::multiply && is_number(region, other)) {
      for (Stencil::Term& term : terms) {
        if (std::exchange(term.weight, other)) return {};
      }
    } else {
      return {};
    }
    sums.push_back(std::move(terms));
  }
  return sums.back();
}

}  // namespace

std::optional<Stencil> find_stencil(const device::Region& region) {
  if (region.shifts.empty()) return std::nullopt;
  Stencil stencil{&region.shifts.begin()->second};
  const std::vector<std::int64_t>& sizes = stencil.grid->sizes;
  const auto suits = [](std::int64_t size) {
    return size >= least_edge && size < std::numeric_limits<int>::max() / 2;
  };
  if (sizes.size() < 3 || !std::all_of(sizes.end() - 3, sizes.end(), suits) || !reads_one_grid(region))
    return std::nullopt;
  for (const auto& [input, shift] : region.shifts) {
    for (const std::int64_t offset : shift.offsets) stencil.halo = std::max(stencil.halo, std::abs(offset));
  }
  if (stencil.halo <= max_stencil_halo) stencil.terms = expand(region);
  return stencil.terms.empty() ? std::nullopt : std::optional(stencil);
}

Launcher bind(const Stencil& stencil, const device::Kernel& kernel, Binder& binder) {
  const auto& region = std::get<device::Region>(kernel.operation);
  const auto last_three = [](const std::vector<std::int64_t>& all) {
    return std::array{static_cast<int>(all.end()[-3]), static_cast<int>(all.end()[-2]),
                      static_cast<int>(all.back())};
  };
  std::vector<Tap> taps;
  taps.reserve(stencil.terms.size());
  for (const auto& [input, weight] : stencil.terms) {
    const auto shift = region.shifts.find(input);
    const auto [z, y, x] =
        shift == region.shifts.end() ? std::array{0, 0, 0} : last_three(shift->second.offsets);
    taps.push_back({z, y, x, weight ? binder.rows(region.inputs[*weight]).first : Global<const float>{}});
  }
  const auto [planes, rows, columns] = last_three(stencil.grid->sizes);
  const StencilArguments arguments{.x = binder.rows(region.inputs[stencil.terms[0].input]),
                                   .out = binder.rows<float>(kernel.out),
                                   .taps = binder.table(taps),
                                   .tap_count = static_cast<int>(taps.size()),
                                   .boundary = static_cast<int>(stencil.grid->boundary),
                                   .fill = stencil.grid->fill,
                                   .planes = planes,
                                   .rows = rows,
                                   .columns = columns};
  const std::uint64_t halo = std::bit_ceil<std::uint64_t>(stencil.halo);
  const Grid grid{kernel.rows.count / planes / rows * ceil_div(planes, stencil_tile_edge) *
                  ceil_div(rows, stencil_tile_edge) *
                  ceil_div(columns, halo == 1 ? stencil_tile_width<1> : stencil_tile_width<2>)};
  return
      [arguments, grid, function = binder.function<StencilArguments>("stencil_halo_" + std::to_string(halo))](
          Queue& queue, std::int64_t /*rows*/, const device::StepSize& /*size*/) {
        queue.launch(function, grid, arguments);
      };
}

}  // namespace pestle::gpu
