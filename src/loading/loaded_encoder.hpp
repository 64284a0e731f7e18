// An embedding model, a reranker or a classifier, ready to run.
#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "cpu/cpu_device.hpp"
#include "engine/executor.hpp"
#include "loading/loaded_tokenizer.hpp"
#include "loading/model_compilation.hpp"
#include "loading/turns.hpp"
#include "models/encoders/encoders.hpp"
#include "pestle/encoder.hpp"

namespace pestle {

struct LoadedEncoder {
  explicit LoadedEncoder(LoadedTokenizer loaded) : tokenizer(std::move(loaded)) {}

  LoadedTokenizer tokenizer;
  ModelInfo info;
  /// Less its values, which would keep the checkpoint mapped.
  models::EncoderGraph graph;
  bool prompts_pairs = false;
  std::int64_t step_tokens = 0;
  std::unique_ptr<device::Device> device;
  std::unique_ptr<engine::Executor> executor;
  Turns turns;

  /// What one thread needs to run steps by itself. It is made when it is first used.
  struct Lane {
    std::unique_ptr<cpu::CpuDevice> device;
    std::unique_ptr<engine::Executor> executor;
  };
  /// One for each of the CPU's threads. A GPU runs every step whole.
  std::vector<Lane> lanes;
  /// For the lanes. It too has nothing of the checkpoint.
  compiler::Plan plan;
};

/// With `to_rerank`, any Qwen3 that generates text is loaded as a reranker.
std::unique_ptr<LoadedEncoder> load_encoder(std::string_view model, const LoadOptions& options,
                                            bool to_rerank = false);

struct CompiledEncoder {
  CompiledModel model;
  models::EncoderGraph graph;
};

/// It reads no weights. A plan that is only looked at can do with any `verdicts`.
CompiledEncoder compile_encoder(const std::filesystem::path& folder, const device::Device& device,
                                const LoadOptions& options, const models::Verdicts& verdicts = {0, 1});

}  // namespace pestle
