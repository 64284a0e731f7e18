// What the public Encoder holds.
#pragma once

#include <memory>
#include <optional>

#include "cpu/cpu_device.hpp"
#include "engine/executor.hpp"
#include "loading/model_compilation.hpp"
#include "loading/recent_texts.hpp"
#include "loading/tokenizer_state.hpp"
#include "loading/turns.hpp"
#include "models/encoders/encoders.hpp"
#include "pestle/encoder.hpp"

namespace pestle {

struct Encoder::State {
  explicit State(const std::shared_ptr<const Tokenizer::State>& loaded) : tokenizer(loaded) {}

  Tokenizer tokenizer;
  ModelInfo info;
  /// Less its values, which would keep the checkpoint mapped.
  models::EncoderGraph graph;
  std::int64_t step_tokens = 0;
  std::unique_ptr<device::Device> device;
  std::unique_ptr<engine::Executor> executor;
  Turns turns;
  RecentTexts recent_texts;

  /// What one thread needs to run steps by itself. It is made when it is first used.
  struct Lane {
    std::unique_ptr<cpu::CpuDevice> device;
    std::unique_ptr<engine::Executor> executor;
  };
  /// One for each of the CPU's threads. A GPU runs every step whole.
  std::vector<Lane> lanes;
  /// For the lanes. It too has nothing of the checkpoint.
  compiler::Plan plan;

  /// Runs inputs that fit the context, as many in each step as its budget holds. Pooling leaves out the first
  /// `unpooled` tokens of each.
  Encodings run(std::span<const text::EncoderInput> inputs, std::int64_t unpooled,
                const EncoderOptions& options);
};

/// An embedding model or a cross-encoder, for looking at.
CompiledModel inspect_encoder(const std::filesystem::path& folder, const device::Device& device,
                              const LoadOptions& options);

}  // namespace pestle
