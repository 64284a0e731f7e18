#pragma once

#include <filesystem>
#include <string_view>

#include "quantizer/subject.hpp"

namespace pestle::quantizer {

/// Fits the guesses that `quantize_model` would, and nothing else. They go to the device's cache, in the file
/// that is returned.
std::filesystem::path fit_guesses(std::string_view model, cpu::CpuDevice& device, const Observer& observer,
                                  const Report& report);

}  // namespace pestle::quantizer
