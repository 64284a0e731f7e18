#pragma once

#include <memory>

#include "cpu/cpu_device.hpp"
#include "engine/speculation/drafter.hpp"

namespace pestle {

/// Compiles `models::Decoder::predictor`, at 4 bits.
compiler::Plan compile_predictor(const ir::Value& predictor, const device::Device& device);

/// All the memory that such a plan's drafter may take, but for its logits.
std::int64_t predictor_bytes(const compiler::Plan& predictor);

/// Guesses with that plan, and with the token table and the head of `target`, which runs `target_plan`.
std::unique_ptr<engine::Drafter> make_predictor_drafter(const compiler::Plan& predictor,
                                                        const compiler::Plan& target_plan,
                                                        const engine::Executor& target,
                                                        cpu::CpuDevice& device, const Observer& observer);

}  // namespace pestle
