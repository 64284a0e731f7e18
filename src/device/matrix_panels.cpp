#include "device/matrix_panels.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "blas/balance.hpp"
#include "blas/coded_weights.hpp"
#include "blas/plain_weights.hpp"
#include "blas/quantize_weights.hpp"

namespace pestle::device {
namespace {

/// What its weights are rounded to first.
WeightFormat first_coding(const MatrixFormat& format) {
  return format.narrowed_from.quantized() ? format.narrowed_from : format.coding;
}

}  // namespace

blas::PackedLayout layout_of(const MatrixFormat& format) {
  return {format.type, format.outputs, format.inputs, format.gated ? 2 : 1, format.coding};
}

bool keeps_codes(const WeightSource& source) {
  const WeightFormat coding = first_coding(source.matrix.format);
  return coding.quantized() && std::ranges::all_of(source.parts, [&](const ir::Constant& part) {
           return ir::usable_coding(part) == coding && ir::are_coded_alike(part, source.parts.front());
         });
}

MatrixPanels::MatrixPanels(const WeightSource& source, std::span<const double> input_power, ThreadPool& pool)
    : source_(source), layout_(layout_of(source.matrix.format)) {
  if (keeps_codes(source)) {
    for (const ir::Constant& part : source.parts) coded_.push_back(*part.coded);
    if (layout_.coding.is_foreign()) return;
    header_ = blas::header_of(coded_.front());
    if (!std::ranges::all_of(header_, [](float value) { return std::isfinite(value); }))
      damaged_ = coded_.data();
    return;
  }
  for (const ir::Constant& part : source.parts)
    parts_.push_back(loaded_.emplace_back(part, layout_.type, pool).view());
  if (layout_.quantized()) header_ = balance_inputs(layout_, parts_, input_power, pool);
}

void MatrixPanels::write_as(const blas::PackedLayout& layout, std::int64_t panel, std::byte* out) const {
  if (layout.coding.is_fp8()) return pack_fp8_panel(layout, coded_, panel, out);
  if (!layout.quantized()) return pack_panel(layout, parts_, panel, out);
  if (layout.coding.is_plain()) return pack_plain_panel(layout, coded_, panel, out);
  if (coded_.empty()) return quantize_panel(layout, parts_, header_, panel, out);
  if (const CodedMatrix* damaged = repack_panel(layout, coded_, panel, out)) damaged_ = damaged;
}

void MatrixPanels::write(std::int64_t panel, std::byte* out) const {
  if (!source_.matrix.format.narrowed_from.quantized()) return write_as(layout_, panel, out);
  const blas::PackedLayout wide = layout_.coded_as(source_.matrix.format.narrowed_from);
  std::vector<std::byte> codes(wide.panel_bytes());
  write_as(wide, panel, codes.data());
  narrow_panel(wide, codes.data(), layout_.coding.bits, out);
}

void MatrixPanels::require_sound() const {
  if (damaged_ == nullptr) return;
  const ir::Constant& part = source_.parts[damaged_ - coded_.data()];
  part.file->require_unchanged();
  fail(
      "{}: the quantized tensor \"{}\" is damaged: it has values that the format does not allow; download or "
      "quantize it again",
      part.file->path().string(), part.name);
}

}  // namespace pestle::device
