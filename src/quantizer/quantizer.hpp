#pragma once

#include <filesystem>

#include "pestle/quantize.hpp"

namespace pestle::quantizer {

/// All of `pestle::quantize`.
QuantizeResult quantize_model(std::string_view model, const std::filesystem::path& output,
                              const QuantizeOptions& options);

}  // namespace pestle::quantizer
