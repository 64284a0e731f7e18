#include "formats/foreign/fp8.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "formats/foreign/module.hpp"

namespace pestle::foreign {
namespace {

constexpr BlockType fp8_type{"FP8", fp8_format.group, fp8_format.group, fp8_format};
/// For blocks that cut through the kernels' groups. Such a matrix is multiplied as floats.
constexpr BlockType loose_fp8_type{"FP8", 16, 16, with_own_scales(fp8_format)};

void join_matrix(const Fp8Block& usual, const std::string& name, TensorMap& tensors) {
  Module module(tensors, name, ".weight", "F8_E4M3", 2);
  const std::int64_t rows = module.codes().shape[0];
  const std::int64_t columns = module.codes().shape[1];
  // Despite that name, both multiply.
  const std::string_view ending = module.has(".weight_scale") ? ".weight_scale" : ".weight_scale_inv";
  const Module::Shape given = module.shape_of(ending);
  const auto side = [&](std::size_t index) { return index < given.size() ? given[index] : 1; };
  const Fp8Block block{side(0) == rows ? 1
                       : side(0) == 1  ? rows
                                       : usual.rows,
                       side(1) == 1 ? columns : usual.columns};
  // One scale, or one for each row, may have lost the sides of one.
  Module::Shape shape{ceil_div(rows, block.rows), ceil_div(columns, block.columns)};
  const std::int64_t across = shape[1];
  if (given.size() < 2 && (side(0) == 1 || side(0) == rows)) shape.resize(given.size());
  const MatrixView scales = view_of(module.take(ending, shape));

  const BlockType& type = across == 1 || block.columns % fp8_format.group == 0 ? fp8_type : loose_fp8_type;
  const auto gather = [=, &type, codes = module.codes().bytes.data()](std::int64_t row, std::int64_t index,
                                                                      UnpackedBlock& out) {
    const std::int64_t first = index * type.weights;
    const std::int64_t count = std::min<std::int64_t>(type.weights, columns - first);
    std::memcpy(out.codes, codes + row * columns + first, count);
    std::memset(out.codes + count, 0, type.weights - count);
    for (std::int64_t at = 0; at < count; at += type.coding.group) {
      const float scale = scales.at(0, row / block.rows * across + (first + at) / block.columns);
      out.fields[0][at / type.coding.group] = std::bit_cast<std::uint32_t>(scale);
    }
  };
  module.put(name + ".weight", type, {rows, columns}, gather,
             fmt::format("{} {}", block.rows, block.columns));
}

}  // namespace

void join_fp8(const Fp8Block& block, TensorMap& tensors) {
  for (const std::string& name : names_before(tensors, ".weight")) {
    if (tensors.at(name + ".weight").type_name == "F8_E4M3") join_matrix(block, name, tensors);
  }
}

}  // namespace pestle::foreign
