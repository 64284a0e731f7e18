#include "ir/constant_values.hpp"

#include <algorithm>
#include <cstring>

#include "base/low_rank_update.hpp"
#include "blas/coded_weights.hpp"
#include "blas/plain_weights.hpp"
#include "blas/product.hpp"
#include "ir/ops.hpp"

namespace pestle::ir {
namespace {

/// Writes `scale` times the matrix, row by row.
void widen(const MatrixView& matrix, float scale, float* out, ThreadPool& pool) {
  const std::int64_t tasks = std::min<std::int64_t>(matrix.rows, 8 * pool.size());
  pool.run(tasks, [&](std::int64_t task, int /*thread*/) {
    const Range rows = even_part(matrix.rows, tasks, task);
    with_float_type(matrix.type, [=]<class Weight>(Weight) {
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const std::byte* from = matrix.address(row, 0);
        float* to = out + row * matrix.columns;
        for (std::int64_t i = 0; i < matrix.columns; ++i)
          to[i] = scale *
                  pestle::to_float(load_unaligned<Weight>(from + i * matrix.column_stride * sizeof(Weight)));
      }
    });
  });
}

/// The left factor's rows are the inputs of an ordinary product, and `values` its residual.
void add_update(const LowRankUpdate& update, float* values, ThreadPool& pool) {
  std::vector<float> left(update.left.rows * update.left.columns);
  widen(update.left, update.scale, left.data(), pool);
  const MatrixView right = update.right.transposed();
  const blas::PackedLayout layout{right.type, right.rows, right.columns};
  std::vector<std::byte> panels(layout.bytes());
  pool.run(layout.panels(), [&](std::int64_t panel, int /*thread*/) {
    pack_panel(layout, {&right, 1}, panel, &panels[panel * layout.panel_bytes()]);
  });
  blas::multiply({.rows = update.left.rows,
                  .x = left.data(),
                  .x_stride = update.left.columns,
                  .weights = {layout, panels.data()},
                  .residual = values,
                  .residual_stride = right.rows,
                  .out = values,
                  .out_stride = right.rows},
                 supported_isas().back(), pool);
}

void decode_rows(const CodedMatrix& matrix, float* out, ThreadPool& pool) {
  pool.run(matrix.rows, [&](std::int64_t row, int /*thread*/) {
    blas::decode_row(matrix, row, out + row * matrix.columns.size());
  });
}

CodedMatrix part_of(const CodedMatrix& matrix, Range rows, Range columns) {
  if (matrix.is_transposed) std::swap(rows, columns);
  return matrix.part(rows, columns);
}

float stored_value(const Constant& constant, std::int64_t row, std::int64_t column) {
  if (!constant.coded) return constant.view.at(row, column);
  float value = 0;
  blas::decode_row(part_of(*constant.coded, {row, row + 1}, {column, column + 1}), 0, &value);
  return value;
}

MatrixView part_of(MatrixView view, Range rows, Range columns) {
  view.data = view.address(rows.begin, columns.begin);
  view.rows = rows.size();
  view.columns = columns.size();
  return view;
}

}  // namespace

double value_at(const Constant& constant, std::int64_t row, std::int64_t column) {
  if (!constant.update) return stored_value(constant, row, column);
  const LowRankUpdate& update = *constant.update;
  double sum = 0;
  for (std::int64_t i = 0; i < update.left.columns; ++i)
    sum += double{update.left.at(row, i)} * update.right.at(i, column);
  return stored_value(constant, row, column) + update.scale * sum;
}

Constant transposed(Constant constant) {
  constant.view = constant.view.transposed();
  if (constant.update) constant.update = std::make_shared<const LowRankUpdate>(constant.update->transposed());
  if (!constant.coded) return constant;
  CodedMatrix turned = *constant.coded;
  turned.is_transposed = !turned.is_transposed;
  return with_codes(std::move(constant), turned);
}

Constant with_codes(Constant constant, const CodedMatrix& matrix) {
  constant.coded = std::make_shared<const CodedMatrix>(matrix);
  constant.view = {matrix.blocks ? matrix.blocks->type->decoded : DType::f32,
                   matrix.codes,
                   matrix.rows,
                   matrix.columns.size(),
                   0,
                   0};
  if (matrix.is_transposed) constant.view = constant.view.transposed();
  return constant;
}

WeightFormat usable_coding(const Constant& constant) {
  const CodedMatrix* coded = constant.coded.get();
  if (coded == nullptr || constant.update || coded->is_transposed) return {};
  if (coded->blocks) return blas::packable_coding(*coded);
  return coded->columns.begin % coded->coding.group == 0 ? coded->coding : WeightFormat{};
}

bool is_quantized(const Constant& constant) { return constant.coded && constant.coded->coding.quantized(); }

bool are_coded_alike(const Constant& first, const Constant& second) {
  if (!is_quantized(first) || !is_quantized(second)) return !is_quantized(first) && !is_quantized(second);
  const CodedMatrix& a = *first.coded;
  const CodedMatrix& b = *second.coded;
  if (a.blocks || b.blocks) return a.coding == b.coding;
  const auto are_equal = [&](const std::byte* x, const std::byte* y) {
    return x == y || std::memcmp(x, y, a.stored_columns * sizeof(float)) == 0;
  };
  return a.coding == b.coding && a.columns == b.columns && a.stored_columns == b.stored_columns &&
         are_equal(a.multipliers, b.multipliers) && are_equal(a.means, b.means);
}

Value submatrix(const Value& matrix, Range rows, Range columns) {
  if (matrix->op == Op::stack) {
    std::vector<Value> pieces;
    for (const Value& piece : matrix->inputs) {
      const std::int64_t count = piece->shape.rows.count;
      const Range own{std::max<std::int64_t>(rows.begin, 0), std::min(rows.end, count)};
      if (own.begin < own.end) pieces.push_back(submatrix(piece, own, columns));
      rows = {rows.begin - count, rows.end - count};
    }
    return stack(pieces);
  }
  Constant part = matrix->get<Constant>();
  if (!part.file) {
    std::vector<float> values;
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      for (std::int64_t column = columns.begin; column < columns.end; ++column)
        values.push_back(static_cast<float>(value_at(part, row, column)));
    }
    return ir::constant(std::move(values), rows.size());
  }
  part.view = part_of(part.view, rows, columns);
  if (part.coded) part = with_codes(part, part_of(*part.coded, rows, columns));
  if (part.update) {
    const auto& [left, right, scale, file] = *part.update;
    part.update = std::make_shared<const LowRankUpdate>(LowRankUpdate{
        part_of(left, rows, {0, left.columns}), part_of(right, {0, right.rows}, columns), scale, file});
  }
  return make(Op::constant, {}, std::move(part));
}

void release_pages(const Constant& constant) {
  if (constant.file)
    constant.file->release_pages(constant.coded ? constant.coded->code_bytes() : stored_bytes(constant.view));
  if (!constant.update) return;
  constant.update->file->release_pages(stored_bytes(constant.update->left));
  constant.update->file->release_pages(stored_bytes(constant.update->right));
}

LoadedMatrix::LoadedMatrix(const Constant& constant, DType type, ThreadPool& pool) : view_(constant.view) {
  if (!constant.update && !constant.coded && view_.type == type) return;
  const bool is_transposed = constant.coded ? constant.coded->is_transposed : view_.column_stride != 1;
  const Constant stored = is_transposed ? transposed(constant) : constant;
  const std::int64_t columns = stored.view.columns;
  const std::int64_t row_bytes = columns * static_cast<std::int64_t>(size_of(type));
  memory_ = std::make_unique<PageMemory>(stored.view.rows * row_bytes);
  auto* values = reinterpret_cast<float*>(memory_->data());
  if (type != DType::f32) {
    // Only their order differs from the file's.
    pool.run(stored.view.rows, [&](std::int64_t row, int /*thread*/) {
      blas::copy_floats(*stored.coded, row, memory_->data() + row * row_bytes);
    });
  } else {
    stored.coded ? decode_rows(*stored.coded, values, pool) : widen(stored.view, 1, values, pool);
  }
  if (stored.update) add_update(*stored.update, values, pool);
  view_ = {type, memory_->data(), stored.view.rows, columns, columns};
  if (is_transposed) view_ = view_.transposed();
}

}  // namespace pestle::ir
