#include "blas/quantize_weights.hpp"

#include <algorithm>
#include <cstring>

#include "blas/tile.hpp"
#include "blas/weight_kernels.hpp"

namespace pestle::blas {
namespace {

/// A panel's weights, ready to be rounded. Lanes past the last output repeat it.
struct TransformedPanel {
  TransformedPanel(const PackedLayout& layout, std::span<const MatrixView> parts,
                   std::span<const float> header, std::int64_t panel)
      : groups(layout.groups()) {
    const PanelSource source(layout, parts, panel);
    with_float_type(layout.type, [&]<class Weight>(Weight) {
      for (std::int64_t first = 0; first < layout.inputs; first += group_size) {
        auto& values = groups[first / group_size].at;
        const std::int64_t count = std::min<std::int64_t>(group_size, layout.inputs - first);
        for (int lane = 0; lane < panel_width; ++lane) {
          const int row = std::min(lane, source.lanes - 1);
          for (std::int64_t i = 0; i < count; ++i)
            values[i][lane] = to_float(source.at<Weight>(row, first + i));
        }
      }
    });
    const PackedMatrix balance{layout, reinterpret_cast<const std::byte*>(header.data())};
    centring = with_weight_kernels([&](auto kernels) { return kernels.transform(balance, groups.data()); });
  }

  void round(std::int64_t group, const GroupFeedback* feedback, int bits, std::byte* out) {
    with_weight_kernels(
        [&](auto kernels) { kernels.round(groups[group], centring, feedback, bits, group, out); });
  }

  std::vector<GroupValues> groups;
  Centring centring{};
};

/// What a group takes on from the groups after it. Their values have become their errors, and lie as an fp32
/// panel does, so this is an ordinary product.
void carry_errors(std::span<const TransformedPanel> panels, const Feedback& block, std::int64_t group,
                  float (&carried)[group_size][tile_width]) {
  static const auto kernel = with_isa(supported_isas().back(), []<Isa isa> { return &multiply_tile<isa>; });
  const std::int64_t size = block.inputs.size();
  const std::int64_t first = group * group_size - block.inputs.begin;
  Tile tile{
      .x_stride = size, .panel_count = static_cast<int>(panels.size()), .depth = size - first - group_size};
  for (int p = 0; p < tile.panel_count; ++p)
    tile.panels[p] = reinterpret_cast<const std::byte*>(panels[p].groups.data() + group + 1);
  for (int row = 0; row < group_size; row += tile_rows) {
    tile.x = block.shares.data() + (first + row) * size + first + group_size;
    tile.rows = std::min(tile_rows, group_size - row);
    tile.sums = carried[row];
    kernel(tile);
  }
}

}  // namespace

void quantize_panel(const PackedLayout& layout, std::span<const MatrixView> parts,
                    std::span<const float> header, std::int64_t panel, std::byte* out) {
  TransformedPanel weights(layout, parts, header, panel);
  std::memset(out, 0, layout.panel_bytes());
  for (std::int64_t group = 0; group < layout.groups(); ++group)
    weights.round(group, nullptr, layout.coding.bits, out);
}

void quantize_panels(const PackedLayout& layout, std::span<const MatrixView> parts,
                     std::span<const float> header, std::span<const Feedback> blocks, Range panels,
                     std::byte* out) {
  std::vector<TransformedPanel> weights;
  weights.reserve(panels.size());
  for (std::int64_t panel = panels.begin; panel < panels.end; ++panel)
    weights.emplace_back(layout, parts, header, panel);
  std::memset(out, 0, panels.size() * layout.panel_bytes());
  alignas(64) float carried[group_size][tile_width];
  for (const Feedback& block : blocks) {
    const std::int64_t size = block.inputs.size();
    for (std::int64_t first = size - group_size; first >= 0; first -= group_size) {
      const std::int64_t group = (block.inputs.begin + first) / group_size;
      carry_errors(weights, block, group, carried);
      for (std::int64_t p = 0; p < panels.size(); ++p) {
        const GroupFeedback feedback{carried[0] + p * panel_width, &block.shares[first * size + first], size};
        weights[p].round(group, &feedback, layout.coding.bits, out + p * layout.panel_bytes());
      }
    }
  }
}

void narrow_panel(const PackedLayout& wide, const std::byte* panel, int bits, std::byte* out) {
  std::memset(out, 0, wide.coded_as(WeightFormat::rotated(bits)).panel_bytes());
  with_weight_kernels(
      [&](auto kernels) { kernels.narrow(panel, wide.coding.bits, wide.groups(), bits, out); });
}

}  // namespace pestle::blas
