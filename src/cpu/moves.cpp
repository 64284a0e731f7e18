#include "cpu/moves.hpp"

#include <cstdlib>

namespace pestle::cpu {
namespace {

constexpr std::int64_t run_values = 8192;
/// A transposition reads and writes whole cache lines, and a tile of them stays in L1 whatever the strides.
constexpr std::int64_t tile_edge = 32;

/// An axis that is taken a block at a time.
struct Side {
  std::int64_t size = 1;
  std::int64_t from_stride = 0;
  std::int64_t to_stride = 0;
  std::int64_t block = 1;

  std::int64_t blocks() const { return ceil_div(size, block); }
  Range part(std::int64_t index) const { return {index * block, std::min(size, (index + 1) * block)}; }
};

/// The axis that makes a tile with the last one: that along which the source's values are closest.
std::int64_t choose_partner(const ir::Layout& layout) {
  const std::int64_t last = std::ssize(layout.sizes) - 1;
  std::int64_t partner = last - 1;
  if (last < 0 || std::abs(layout.strides[last]) <= 1) return partner;
  for (std::int64_t axis = 0; axis < last; ++axis) {
    if (layout.strides[axis] != 0 && std::abs(layout.strides[axis]) < std::abs(layout.strides[partner]))
      partner = axis;
  }
  return partner;
}

void copy_run(const std::uint32_t* from, std::int64_t stride, std::int64_t count, std::uint32_t* to) {
  if (stride == 1) {
    std::copy_n(from, count, to);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
}

}  // namespace

void run(const device::Rearrange& rearrange, const device::Operand& out, const Context& context) {
  const ir::Layout& layout = rearrange.layout;
  const std::int64_t last = std::ssize(layout.sizes) - 1;
  const std::int64_t partner = choose_partner(layout);
  Side columns = last < 0 ? Side{} : Side{layout.sizes[last], layout.strides[last], 1};
  Side rows = partner < 0 ? Side{}
                          : Side{layout.sizes[partner], layout.strides[partner],
                                 ir::product(std::span(layout.sizes).subspan(partner + 1))};
  const bool transposes = partner >= 0 && std::abs(columns.from_stride) > 1;
  columns.block = std::min(columns.size, transposes ? tile_edge : run_values);
  rows.block = std::min(rows.size, (transposes ? tile_edge * tile_edge : run_values) / columns.block);

  const std::int64_t tiles = layout.count() / (rows.size * columns.size) * rows.blocks() * columns.blocks();
  context.for_rows(tiles, rows.block * columns.block, [&](std::int64_t tile, int /*thread*/) {
    const Range across = columns.part(tile % columns.blocks());
    const Range down = rows.part((tile /= columns.blocks()) % rows.blocks());
    tile /= rows.blocks();
    std::int64_t from = layout.offset + across.begin * columns.from_stride;
    std::int64_t to = across.begin;
    for (std::int64_t axis = last - 1, unit = columns.size; axis >= 0; unit *= layout.sizes[axis--]) {
      if (axis == partner) continue;
      from += tile % layout.sizes[axis] * layout.strides[axis];
      to += tile % layout.sizes[axis] * unit;
      tile /= layout.sizes[axis];
    }
    for (std::int64_t row = down.begin; row < down.end; ++row) {
      copy_run(context.row<std::uint32_t>(rearrange.x) + (from + row * rows.from_stride), columns.from_stride,
               across.size(), context.row<std::uint32_t>(out) + to + row * rows.to_stride);
    }
  });
}

void run(const device::Join& join, std::int64_t rows, const device::Operand& out, const Context& context) {
  const Side columns{.size = out.columns, .block = std::min(out.columns, run_values)};
  context.for_rows(rows * columns.blocks(), columns.block, [&](std::int64_t piece, int /*thread*/) {
    const std::int64_t row = piece / columns.blocks();
    const Range wanted = columns.part(piece % columns.blocks());
    std::int64_t start = 0;
    for (const device::Operand& part : join.parts) {
      const Range own{std::max(wanted.begin, start), std::min(wanted.end, start + part.columns)};
      if (own.size() > 0)
        std::copy_n(context.row(part, row) + (own.begin - start), own.size(),
                    context.row(out, row) + own.begin);
      start += part.columns;
    }
  });
}

}  // namespace pestle::cpu
