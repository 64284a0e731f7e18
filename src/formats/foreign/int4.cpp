#include "formats/foreign/int4.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "formats/foreign/module.hpp"

namespace pestle::foreign {
namespace {

constexpr int middle_code = 8;

constexpr BlockType int4_type(const WeightFormat& format) {
  const int weights = format.group == 1 ? 16 : 128;
  return {"INT4", weights, weights / 2, format};
}

/// A matrix of codes or zeros. Its other side is the inputs, or the groups.
struct Nibbles {
  enum class Packing : std::uint8_t { along_other_side, along_outputs, even_outputs_first };

  const std::byte* words = nullptr;
  Packing packing = Packing::along_other_side;
  std::int64_t output_stride = 0;  ///< These two count words.
  std::int64_t other_stride = 0;
  std::uint32_t addend = 0;  ///< To each whole word.

  std::uint32_t word(std::int64_t output, std::int64_t other) const {
    return load_unaligned<std::uint32_t>(words + 4 * (output * output_stride + other * other_stride)) +
           addend;
  }

  void read(std::int64_t output, Range others, std::uint8_t* out) const {
    if (packing == Packing::along_other_side) {
      for (std::int64_t at = others.begin; at < others.end; at += 8) {
        const std::uint32_t eight = word(output, at / 8);
        for (int i = 0; i < 8; ++i) *out++ = eight >> (4 * i) & 15;
      }
      return;
    }
    const std::int64_t place =
        packing == Packing::along_outputs ? output % 8 : output % 8 / 2 + output % 2 * 4;
    for (std::int64_t at = others.begin; at < others.end; ++at)
      *out++ = word(output / 8, at) >> (4 * place) & 15;
  }
};

struct Int4Matrix {
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  Nibbles codes;
  std::optional<Nibbles> zeros;
  MatrixView scales;  ///< Outputs x groups.
  std::int64_t group = 0;
  /// Each input's group, as I32, unless they are in order.
  const std::byte* groups = nullptr;

  /// The narrowest that holds the very weights.
  const BlockType& type() const {
    using plain_formats::int4;
    static constexpr BlockType scattered = int4_type(with_own_scales(int4(true, false)));
    static constexpr BlockType halves = int4_type(plain_formats::q4_0);
    static constexpr BlockType floats[2][2] = {{int4_type(int4(false, false)), int4_type(int4(false, true))},
                                               {int4_type(int4(true, false)), int4_type(int4(true, true))}};
    const auto has_groups_of = [&](int size) { return scales.columns == 1 || group % size == 0; };
    if (groups != nullptr || !has_groups_of(32)) return scattered;
    if (!has_groups_of(128) && !zeros && scales.type == DType::f16) return halves;
    return floats[zeros ? 1 : 0][has_groups_of(128) ? 1 : 0];
  }

  void gather(const BlockType& type, std::int64_t output, std::int64_t block, UnpackedBlock& out) const {
    const Range own{block * type.weights, std::min((block + 1) * type.weights, inputs)};
    codes.read(output, own, out.codes);
    std::fill(out.codes + own.size(), out.codes + type.weights, 0);
    for (std::int64_t input = own.begin, i = 0; input < own.end; input += type.coding.group, ++i) {
      // The list was checked, but its file may have changed since.
      const std::int64_t index = groups == nullptr
                                     ? input / group
                                     : load_unaligned<std::uint32_t>(groups + 4 * input) % scales.columns;
      const float scale = scales.at(output, index);
      std::uint8_t zero = middle_code;
      if (zeros) zeros->read(output, {index, index + 1}, &zero);
      out.fields[0][i] = type.coding.scale == WeightFormat::Scale::f16 ? to_half(scale).bits
                                                                       : std::bit_cast<std::uint32_t>(scale);
      out.fields[1][i] = std::bit_cast<std::uint32_t>(scale * static_cast<float>(zero));
    }
  }
};

void take_scales(Module& module, std::string_view ending, bool has_outputs_first, std::int64_t usual_group,
                 Int4Matrix& matrix) {
  const Module::Shape& given = module.shape_of(ending);
  const std::int64_t groups = given.size() == 2 ? given[has_outputs_first ? 1 : 0] : 0;
  const bool has_own_size =
      groups > 0 && groups != ceil_div(matrix.inputs, usual_group) && matrix.inputs % groups == 0;
  matrix.group = has_own_size ? matrix.inputs / groups : usual_group;
  const std::int64_t count = ceil_div(matrix.inputs, matrix.group);
  matrix.scales = has_outputs_first ? view_of(module.take(ending, {matrix.outputs, count}))
                                    : view_of(module.take(ending, {count, matrix.outputs})).transposed();
}

void take_order(Module& module, std::string_view ending, Int4Matrix& matrix) {
  if (!module.has(ending)) return;
  const std::byte* const groups = module.take(ending, {matrix.inputs}, "I32").bytes.data();
  for (std::int64_t input = 0; input < matrix.inputs; ++input) {
    const auto group = load_unaligned<std::int32_t>(groups + 4 * input);
    if (group < 0 || group >= matrix.scales.columns)
      module.reject(ending, fmt::format("names group {}, but there are {}", group, matrix.scales.columns));
    if (group != input / matrix.group) matrix.groups = groups;
  }
}

/// Both keep inputs x outputs.
Int4Matrix read_gptq_or_awq(Module& module, const Int4Settings& settings) {
  using enum Nibbles::Packing;
  const bool is_awq = settings.layout == Int4Layout::awq;
  const Module::Shape& shape = module.codes().shape;
  Int4Matrix matrix{
      shape[1] * (is_awq ? 8 : 1),
      shape[0] * (is_awq ? 1 : 8),
      {module.codes().bytes.data(), is_awq ? even_outputs_first : along_other_side, 1, shape[1]}};
  if (matrix.inputs % 2 != 0) module.reject(".qweight", "has an odd number of inputs");
  take_scales(module, ".scales", false, settings.group, matrix);
  const std::int64_t words = ceil_div(matrix.outputs, 8);
  const std::byte* const zeros = module.take(".qzeros", {matrix.scales.columns, words}, "I32").bytes.data();
  if (!settings.is_symmetric)
    matrix.zeros = {zeros, is_awq ? even_outputs_first : along_outputs, 1, words,
                    settings.stores_zeros_less_one ? 0x11111111U : 0};
  settings.may_reorder ? take_order(module, ".g_idx", matrix) : module.drop(".g_idx");
  return matrix;
}

Int4Matrix read_packed(Module& module, const Int4Settings& settings) {
  using enum Nibbles::Packing;
  const Module::Shape& shape = module.codes().shape;
  Int4Matrix matrix{shape[0], 8 * shape[1], {module.codes().bytes.data(), along_other_side, shape[1], 1}};
  take_scales(module, ".weight_scale", true, settings.group, matrix);
  const std::int64_t groups = matrix.scales.columns;
  if (const std::string_view ending = ".weight_zero_point"; module.has(ending) || settings.needs_zeros)
    matrix.zeros = {module.take(ending, {ceil_div(matrix.outputs, 8), groups}, "I32").bytes.data(),
                    along_outputs, groups, 1};
  take_order(module, ".weight_g_idx", matrix);
  module.drop(".weight_shape");
  return matrix;
}

}  // namespace

void join_int4(const Int4Settings& settings, TensorMap& tensors) {
  if (settings.layout == Int4Layout::none) return;
  const bool is_packed = settings.layout == Int4Layout::compressed_tensors;
  const std::string_view ending = is_packed ? ".weight_packed" : ".qweight";
  for (const std::string& name : names_before(tensors, ending)) {
    Module module(tensors, name, ending, "I32", 2);
    const Int4Matrix matrix = is_packed ? read_packed(module, settings) : read_gptq_or_awq(module, settings);
    const BlockType& type = matrix.type();
    module.put(
        name + ".weight", type, {matrix.outputs, matrix.inputs},
        [matrix, &type](std::int64_t row, std::int64_t block, UnpackedBlock& out) {
          matrix.gather(type, row, block, out);
        },
        fmt::format("{} {} {} {} {}", static_cast<int>(settings.layout), matrix.group, settings.is_symmetric,
                    settings.may_reorder, settings.stores_zeros_less_one));
  }
}

}  // namespace pestle::foreign
