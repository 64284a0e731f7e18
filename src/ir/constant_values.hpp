// Reading a constant, whose values are those of its view plus any adapter's update.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/page_memory.hpp"
#include "base/thread_pool.hpp"
#include "base/weight_format.hpp"
#include "ir/node.hpp"

namespace pestle::ir {

double value_at(const Constant& constant, std::int64_t row, std::int64_t column);

Constant transposed(Constant constant);

/// `constant`, with this matrix for its values.
Constant with_codes(Constant constant, const CodedMatrix& matrix);
/// The format of its stored codes, if a product can use them as they are; otherwise floats.
WeightFormat usable_coding(const Constant& constant);
/// Whether its file has it so.
bool is_quantized(const Constant& constant);
/// Whether neither is quantized, or one product can have the codes of both.
bool are_coded_alike(const Constant& first, const Constant& second);

/// Of a constant, or a stack of them. Of a checkpoint's tensor it reads nothing.
Value submatrix(const Value& matrix, Range rows, Range columns);

/// From its first value to its last.
inline std::span<const std::byte> stored_bytes(const MatrixView& view) {
  return {view.data, view.address(view.rows - 1, view.columns - 1) + size_of(view.type)};
}

/// Takes the constant's bytes out of the resident set, once they have been read.
void release_pages(const Constant& constant);

/// All of a constant's values at once. Their bits do not depend on the processor or on the pool's size.
class LoadedMatrix {
 public:
  /// `type` is the constant's own, or F32. Memory is taken only for values that differ from the stored ones.
  LoadedMatrix(const Constant& constant, DType type, ThreadPool& pool);

  const MatrixView& view() const { return view_; }

 private:
  std::unique_ptr<PageMemory> memory_;
  MatrixView view_;
};

/// F32 if it has an update, which is never rounded back.
inline DType type_of(const Constant& constant) { return constant.update ? DType::f32 : constant.view.type; }

}  // namespace pestle::ir
