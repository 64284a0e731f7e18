#include "blas/plain_product.hpp"

#include <algorithm>

#include "blas/plain_kernels.hpp"

namespace pestle::blas {
namespace {

/// Many rows go over their sums less often with longer pieces. A few keep theirs in L1.
constexpr std::int64_t most_piece_spans = 2;

std::int64_t input_bytes_of(const PackedLayout& layout) {
  return layout.input_room() * static_cast<std::int64_t>(sizeof(InputGroup));
}

void multiply_few_rows(const PackedLayout& layout, const PlainBlock& block, Isa isa) {
  PlainRows tile{.panel_count = block.panel_count,
                 .rows = static_cast<int>(block.rows),
                 .depth = layout.inputs,
                 .inputs = reinterpret_cast<const std::byte*>(block.inputs),
                 .input_bytes = input_bytes_of(layout),
                 .sums = block.sums,
                 .lookahead = 2 * lookahead_bytes,
                 .bypasses_cache = block.bypasses_cache};
  std::ranges::copy(block.panels, tile.panels);
  with_isa(isa, [&]<Isa chosen> { stream_plain<chosen>(layout.coding, tile); });
}

}  // namespace

void multiply_plain(const PackedLayout& layout, const PlainBlock& block, Isa isa,
                    FunctionRef<void(Range rows)> finish) {
  // With more rows, unpacking the codes for each costs more than widening them once.
  if (block.rows <= (isa == Isa::avx512 ? tile_rows : 2)) {
    multiply_few_rows(layout, block, isa);
    return finish({0, block.rows});
  }
  const Widening widening =
      with_isa(isa, [&]<Isa chosen> { return plain_widening<chosen>(layout.coding, block.pairs_steps); });
  const PlainKernel product = with_isa(isa, [&]<Isa chosen> { return plain_kernel<chosen>(widening.group); });
  const int group = layout.coding.group;
  const std::int64_t spans = block.is_streamed ? 1 : most_piece_spans;
  const std::int64_t depth = spans * span_size;
  const std::int64_t piece_bytes = layout.input_offset(depth);
  const std::int64_t panel_bytes = layout.panel_bytes();
  const std::int64_t tiles = ceil_div(block.rows, tile_rows);
  const std::int64_t group_input_bytes = group == 16 ? sizeof(PlainInputs<4>) : sizeof(PlainInputs<8>);
  alignas(64) std::byte widened[tile_panels * most_piece_spans * widened_span_bytes];
  PlainTile tile{.widened = widened,
                 .panel_bytes = depth / group * widening.group.bytes(),
                 .panel_count = block.panel_count,
                 .input_bytes = input_bytes_of(layout)};
  for (std::int64_t input = 0; input < layout.inputs; input += depth) {
    const std::int64_t own_depth = std::min(depth, layout.inputs - input);
    const std::int64_t offset = layout.input_offset(input);
    for (int p = 0; p < block.panel_count; ++p)
      widening.widen(block.panels[p] + offset, own_depth, widened + p * tile.panel_bytes);
    tile.groups = ceil_div(own_depth, group);
    tile.resume = input > 0;
    // The tiles share the fetching of a later piece. A streamed one is asked for so early that memory stays
    // busy while the piece before it is widened.
    const std::int64_t own_bytes = std::min(piece_bytes, panel_bytes - offset);
    const std::int64_t ahead = offset + (block.is_streamed ? 2 * piece_bytes : own_bytes);
    const std::int64_t share = ceil_div(block.is_streamed ? own_bytes : piece_bytes, tiles);
    tile.fetch_step = ceil_div(share, tile.groups * block.panel_count);
    for (std::int64_t index = 0; index < tiles; ++index) {
      const Range rows = even_part(block.rows, tiles, index);
      for (int stream = 0; stream < tile_panels; ++stream) {
        const int p = stream < block.panel_count ? stream : 0;
        const bool moves_on = ahead >= panel_bytes && block.next_panels[p] != nullptr;
        tile.upcoming[stream] =
            (moves_on ? block.next_panels[p] + (ahead - panel_bytes) : block.panels[p] + ahead) +
            index * share;
      }
      tile.rows = static_cast<int>(rows.size());
      tile.inputs = reinterpret_cast<const std::byte*>(block.inputs) + rows.begin * tile.input_bytes +
                    input / group * group_input_bytes;
      tile.sums = block.sums + rows.begin * tile_width;
      product(tile);
      if (input + depth >= layout.inputs) finish(rows);
    }
  }
}

}  // namespace pestle::blas
