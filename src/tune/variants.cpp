#include "tune/variants.hpp"

#include <cmath>

#include "blas/product.hpp"
#include "cpu/matrix_packer.hpp"

namespace pestle::tune {
namespace {

using blas::Blocking;

/// Adds a copy of each with every other value of one knob.
void vary(std::vector<Blocking>& all, int Blocking::* knob, std::initializer_list<int> values) {
  for (Blocking each : std::vector(all)) {
    const int own = each.*knob;
    for (const int value : values) {
      each.*knob = value;
      if (value != own) all.push_back(each);
    }
  }
}

Features features_of(const Blocking& blocking, const blas::PackedLayout& layout, std::int64_t rows) {
  const auto scaled = [](auto value, double octaves) {
    return std::log2(static_cast<double>(value)) / octaves;
  };
  return {
      {scaled(rows, 3), scaled(layout.panel_bytes(), 4), scaled(layout.panels(), 6), layout.sections / 3.0},
      {blocking.rows_in_tile / 2.0, blocking.panels_in_tile / 2.0, scaled(blocking.rows_in_block, 2),
       scaled(blocking.passes(layout), 2), scaled(blocking.tasks_per_thread, 4),
       scaled(blocking.lookahead + 128, 3)}};
}

}  // namespace

Variants variants_of(const device::MatrixFormat& format, std::int64_t rows, Isa isa) {
  const blas::PackedLayout layout = cpu::layout_of(format);
  std::vector<Blocking> all{Blocking::untuned(rows, isa)};
  if (is_streamed(rows, layout, isa)) {
    vary(all, &Blocking::lookahead, {0, 256, 512, 1024, 2048, 4096});
  } else {
    vary(all, &Blocking::rows_in_tile, {4, 5, 6});
    vary(all, &Blocking::panels_in_tile, {2, 4});
    vary(all, &Blocking::block_kib, {12, 24, 48, 96, 192, 384, 768});
    if (cpu::row_class_of(rows) + 1 < cpu::row_classes) {
      vary(all, &Blocking::lookahead, {0, 512, 1024, 2048});
    } else {
      vary(all, &Blocking::rows_in_block, {66, 132, 264});
      vary(all, &Blocking::tasks_per_thread, {2, 8, 64});
    }
  }
  // Block sizes that make the same number of passes are one variant.
  Variants variants;
  for (const Blocking& each : all) {
    Features features = features_of(each, layout, rows);
    if (std::ranges::count(variants.features, features.knobs, &Features::knobs) != 0) continue;
    variants.blockings.push_back(each);
    variants.features.push_back(std::move(features));
  }
  return variants;
}

}  // namespace pestle::tune
