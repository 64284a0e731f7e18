// The format that `pestle quantize` writes, as docs/quantized-format.md describes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/coded_matrix.hpp"
#include "formats/checkpoint.hpp"
#include "formats/config.hpp"

namespace pestle {

inline constexpr int coded_format_version = 1;

/// Tensors whose names start so are Pestle's own, and no part of the model.
inline constexpr std::string_view own_tensor_prefix = "pestle.";

/// The width that a name such as `q4` stands for; nothing if it is not one that can be written.
std::optional<int> bits_named(std::string_view quant);

/// The `--quant` that the model was written with, in bits; nothing if Pestle did not write it. Throws for a
/// later version.
std::optional<int> read_coded_bits(const Config& config);

/// The text of config.json for a quantized copy, from that of the original.
std::string coded_config(std::string_view original, int bits);

/// Adds the four tensors that hold a whole matrix. They borrow its bytes.
void add_coded_parts(TensorMap& tensors, const std::string& name, const CodedMatrix& matrix);

/// The name of the matrix, if this is the tensor of its codes.
std::optional<std::string_view> coded_name(std::string_view part);

/// Checks each matrix's four tensors against each other, and replaces them by one. Reads no value.
void join_coded_parts(TensorMap& tensors);

}  // namespace pestle
