#include "device/matrix_panels.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "blas/balance.hpp"
#include "blas/coded_weights.hpp"
#include "blas/quantize_weights.hpp"

namespace pestle::device {
namespace {

/// What its weights are rounded to first.
int first_width(const MatrixFormat& format) {
  return format.narrowed_from != 0 ? format.narrowed_from : format.bits;
}

}  // namespace

blas::PackedLayout layout_of(const MatrixFormat& format) {
  return {format.type, format.outputs, format.inputs, format.gated ? 2 : 1, format.bits};
}

bool keeps_codes(const WeightSource& source) {
  const int bits = first_width(source.matrix.format);
  return bits != 0 && std::ranges::all_of(source.parts, [&](const ir::Constant& part) {
           return ir::usable_bits(part) == bits && ir::are_coded_alike(part, source.parts.front());
         });
}

MatrixPanels::MatrixPanels(const WeightSource& source, std::span<const double> input_power, ThreadPool& pool)
    : source_(source), layout_(layout_of(source.matrix.format)) {
  if (keeps_codes(source)) {
    for (const ir::Constant& part : source.parts) coded_.push_back(*part.coded);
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
  if (!layout.quantized()) return pack_panel(layout, parts_, panel, out);
  if (coded_.empty()) return quantize_panel(layout, parts_, header_, panel, out);
  if (const CodedMatrix* damaged = repack_panel(layout, coded_, panel, out)) damaged_ = damaged;
}

void MatrixPanels::write(std::int64_t panel, std::byte* out) const {
  if (source_.matrix.format.narrowed_from == 0) return write_as(layout_, panel, out);
  const blas::PackedLayout wide = layout_.with_bits(source_.matrix.format.narrowed_from);
  std::vector<std::byte> codes(wide.panel_bytes());
  write_as(wide, panel, codes.data());
  narrow_panel(wide, codes.data(), layout_.bits, out);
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
