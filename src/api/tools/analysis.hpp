// Explaining and profiling a model of any kind.
#pragma once

#include <optional>
#include <string_view>

#include "engine/batch.hpp"
#include "loading/model_compilation.hpp"
#include "tune/profile.hpp"

namespace pestle {

/// It reads no weights.
CompiledModel compile_any_model(std::string_view model, const device::Device& device,
                                const LoadOptions& options, const compiler::Shard& shard = {});

/// Adds these positions of a sequence of arbitrary tokens, with its last as the output.
void append_sample_sequence(const CompiledModel& model, Range positions, engine::Batch& batch);
/// The memory that such a sequence needs.
std::int64_t sample_pages(const compiler::Plan& plan, std::int64_t tokens);

struct ProfileOptions {
  std::optional<int> tokens;  ///< By default a full step, if the context allows.
  int repetitions = 5;
};

/// Times a step that reads a prompt and one that decodes the next token; for an encoder, a step of short
/// texts.
tune::Profile profile_model(std::string_view model, const LoadOptions& options,
                            const ProfileOptions& profiling);

}  // namespace pestle
