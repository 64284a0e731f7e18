#include "quantizer/rounding.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "blas/balance.hpp"
#include "blas/coded_weights.hpp"
#include "blas/tile.hpp"
#include "formats/coded_tensors.hpp"
#include "ir/constant_values.hpp"

namespace pestle::quantizer {

void Rounding::add(std::span<const ir::Constant> matrices, InputMoments& moments) {
  if (!moments.is_finite())
    fail("the inputs of tensor \"{}\" are NaN or infinite, so it cannot be quantized", matrices.front().name);
  std::vector<MatrixView> views;
  for (const ir::Constant& matrix : matrices) views.push_back(matrix.view);
  algebra_.device().with_threads([&](ThreadPool& pool) {
    headers_.push_back(blas::balance_inputs({.inputs = views.front().columns}, views, moments.power(), pool));
  });
  const std::vector<blas::Feedback> feedback = moments.take_feedback(headers_.back(), algebra_);
  for (const ir::Constant& matrix : matrices) {
    round(matrix, headers_.back(), feedback);
    release_pages(matrix);
    if (matrix.file) matrix.file->require_unchanged();
  }
}

void Rounding::round(const ir::Constant& matrix, std::span<const float> header,
                     std::span<const blas::Feedback> feedback) {
  const MatrixView& view = matrix.view;
  const blas::PackedLayout layout{view.type, view.rows, view.columns, 1,
                                  WeightFormat::rotated(widths_.at(matrix.name))};
  std::byte* const codes = bytes_.emplace_back(view.rows * layout.groups() * layout.coding.bits * 8).data();
  std::byte* const scales = bytes_.emplace_back(view.rows * layout.groups() * sizeof(BFloat16)).data();
  algebra_.run(ceil_div(layout.panels(), blas::tile_panels), [&](std::int64_t task) {
    const Range panels{task * blas::tile_panels, std::min((task + 1) * blas::tile_panels, layout.panels())};
    std::vector<std::byte> packed(panels.size() * layout.panel_bytes());
    // Feedback could take 8-bit codes past their norms, and has little to gain there.
    const bool feeds_back = !feedback.empty() && layout.coding.bits < 8;
    if (feeds_back) quantize_panels(layout, {&view, 1}, header, feedback, panels, packed.data());
    for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
      std::byte* const own = &packed[(panel - panels.begin) * layout.panel_bytes()];
      if (!feeds_back) quantize_panel(layout, {&view, 1}, header, panel, own);
      store_panel(layout, panel, own, codes, scales);
    }
  });
  const std::span<const std::byte> header_bytes = std::as_bytes(header);
  add_coded_parts(tensors_, matrix.name,
                  {.coding = layout.coding,
                   .rows = view.rows,
                   .columns = {0, view.columns},
                   .stored_columns = view.columns,
                   .codes = codes,
                   .scales = scales,
                   .multipliers = header_bytes.data(),
                   .means = header_bytes.data() + header_bytes.size() / 2,
                   .is_transposed = is_stored_transposed(matrix)});
}

}  // namespace pestle::quantizer
