#include "cpu/matrix_packer.hpp"

#include <algorithm>
#include <cstring>

#include "blas/balance.hpp"
#include "blas/quantize_weights.hpp"
#include "blas/screening.hpp"
#include "ir/constant_values.hpp"

namespace pestle::cpu {

blas::PackedLayout layout_of(const device::MatrixFormat& format) {
  return {format.type, format.outputs, format.inputs, format.gated ? 2 : 1, format.bits};
}

std::int64_t packed_bytes(const device::MatrixFormat& format) {
  const blas::PackedLayout layout = layout_of(format);
  return layout.bytes() + (format.screen ? layout.panels() * sizeof(blas::PanelNorms) : 0);
}

void pack_matrix(const device::WeightSource& source, std::span<const double> input_power,
                 std::int64_t batch_bytes, ThreadPool& pool, device::Place place) {
  const blas::PackedLayout layout = layout_of(source.matrix.format);
  std::vector<ir::LoadedMatrix> loaded;
  std::vector<MatrixView> parts;
  parts.reserve(source.parts.size());
  for (const ir::Constant& part : source.parts)
    parts.push_back(loaded.emplace_back(part, layout.type, pool).view());
  const auto append = [&](const auto& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    if (!bytes.empty()) std::memcpy(place(std::ssize(bytes)), bytes.data(), bytes.size());
  };

  std::vector<float> header;
  if (layout.quantized()) header = balance_inputs(layout, parts, input_power, pool);
  append(header);
  std::vector<blas::PanelNorms> norms(source.matrix.format.screen ? layout.panels() : 0);
  const std::int64_t batch_panels = ceil_div(batch_bytes, layout.panel_bytes());
  for (std::int64_t first = 0; first < layout.panels(); first += batch_panels) {
    const std::int64_t count = std::min(batch_panels, layout.panels() - first);
    std::byte* batch = place(count * layout.panel_bytes());
    pool.run(count, [&](std::int64_t task, int /*thread*/) {
      std::byte* out = batch + task * layout.panel_bytes();
      if (!layout.quantized()) return pack_panel(layout, parts, first + task, out);
      quantize_panel(layout, parts, header, first + task, out);
      if (!norms.empty()) norms[first + task] = measure_panel(layout, parts, header, first + task, out);
    });
  }
  append(norms);
}

}  // namespace pestle::cpu
