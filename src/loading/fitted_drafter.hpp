// Guesses by what `pestle quantize` fitted on the model's own text.
#pragma once

#include <memory>

#include "cpu/cpu_device.hpp"
#include "engine/speculation/drafter.hpp"
#include "formats/checkpoint.hpp"
#include "pestle/storage.hpp"

namespace pestle {

/// `tensors` are those of formats/guess_tensors.hpp, and are checked. `head` is that of the plan of `target`,
/// and is quantized.
std::unique_ptr<engine::Drafter> make_fitted_drafter(const TensorMap& tensors, const device::Linear& head,
                                                     const engine::Executor& target, cpu::CpuDevice& device);

/// Where `pestle tune --guesses` keeps those tensors for a model that has none. The name goes by the version
/// of the file that the plan's head is from.
std::filesystem::path tuned_guesses_file(const std::filesystem::path& cache, const compiler::Plan& plan);
TensorMap read_tuned_guesses(const std::filesystem::path& file);
std::vector<CacheEntry> list_tuned_guesses(const std::filesystem::path& cache);

}  // namespace pestle
