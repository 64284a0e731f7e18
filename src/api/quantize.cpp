#include "pestle/quantize.hpp"

#include "quantizer/quantizer.hpp"

namespace pestle {

QuantizeResult quantize(std::string_view model, const std::filesystem::path& output,
                        const QuantizeOptions& options) {
  return quantizer::quantize_model(model, output, options);
}

}  // namespace pestle
