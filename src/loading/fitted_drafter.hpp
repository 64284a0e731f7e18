// Guesses by what `pestle quantize` fitted on the model's own text.
#pragma once

#include <memory>

#include "cpu/cpu_device.hpp"
#include "engine/speculation/drafter.hpp"
#include "formats/checkpoint.hpp"

namespace pestle {

/// `tensors` are those of formats/guess_tensors.hpp, and are checked. `head` is that of the plan of `target`,
/// and is quantized.
std::unique_ptr<engine::Drafter> make_fitted_drafter(const TensorMap& tensors, const device::Linear& head,
                                                     const engine::Executor& target, cpu::CpuDevice& device);

}  // namespace pestle
