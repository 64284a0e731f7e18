#include "cpu/matrix_packer.hpp"

#include <algorithm>
#include <cstring>

#include "blas/screening.hpp"

namespace pestle::cpu {

std::int64_t packed_bytes(const device::MatrixFormat& format) {
  const blas::PackedLayout layout = layout_of(format);
  return layout.bytes() + (format.screen ? layout.panels() * sizeof(blas::PanelNorms) : 0);
}

void pack_matrix(const device::WeightSource& source, std::span<const double> input_power,
                 std::int64_t batch_bytes, ThreadPool& pool, device::Place place) {
  const device::MatrixPanels panels(source, input_power, pool);
  const blas::PackedLayout& layout = panels.layout();
  const auto append = [&](const auto& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    if (!bytes.empty()) std::memcpy(place(std::ssize(bytes)), bytes.data(), bytes.size());
  };

  append(panels.header());
  std::vector<blas::PanelNorms> norms(source.matrix.format.screen ? layout.panels() : 0);
  const std::int64_t batch_panels = ceil_div(batch_bytes, layout.panel_bytes());
  for (std::int64_t first = 0; first < layout.panels(); first += batch_panels) {
    const std::int64_t count = std::min(batch_panels, layout.panels() - first);
    std::byte* batch = place(count * layout.panel_bytes());
    pool.run(count, [&](std::int64_t task, int /*thread*/) {
      std::byte* out = batch + task * layout.panel_bytes();
      panels.write(first + task, out);
      if (!norms.empty())
        norms[first + task] = measure_panel(layout, panels.parts(), panels.header(), first + task, out);
    });
    // A vocabulary's codes are a large part of a model, and would be resident twice.
    if (layout.coding.is_foreign()) std::ranges::for_each(source.parts, ir::release_pages);
  }
  panels.require_sound();
  append(norms);
}

}  // namespace pestle::cpu
