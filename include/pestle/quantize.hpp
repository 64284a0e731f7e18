// Writing a calibrated, quantized copy of a language model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "pestle/common.hpp"

namespace pestle {

/// Of these options, only `quant` and `calibration` change the bytes that are written.
struct QuantizeOptions {
  std::string quant = "q4";  ///< `q3`, `q4`, `q5`, `q6` or `q8`.
  /// Text like that which the model will see, to calibrate on beside the text that it writes itself.
  std::string calibration;
  std::string isa = "auto";
  std::optional<int> threads;
  /// Progress is the share of all the work that is done, in bytes of the original weights.
  Observer observer;
};

struct QuantizeResult {
  std::uint64_t file_bytes = 0;   ///< Of the weights.
  std::uint64_t token_bytes = 0;  ///< The weights that decoding one token reads.
  /// On text of the model's own that calibration did not see: the mean KL divergence from the original in
  /// nats, and the share of tokens after which both like the same token best.
  double kl = 0;
  double top1 = 0;
};

/// Writes a folder that is a model by itself. `output` must be new or empty. If the work is cancelled or the
/// process dies, the same call goes on from where it stopped.
PESTLE_API QuantizeResult quantize(std::string_view model, const std::filesystem::path& output,
                                   const QuantizeOptions& options = {});

}  // namespace pestle
