// From a model's folder to a plan: config -> graph -> passes.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "compiler/plan.hpp"
#include "formats/checkpoint.hpp"
#include "loading/devices.hpp"
#include "loading/source_kind.hpp"
#include "models/layers/blocks.hpp"
#include "pestle/model.hpp"

namespace pestle {

/// Leaves out the passes that `PESTLE_WITHOUT` names.
compiler::Plan compile_graph(const ir::Value& result, const device::Device& device,
                             compiler::PlanOptions options);

std::filesystem::path find_supported_model(std::string_view model, const Observer& observer);

/// All but the contexts. The vocabulary is the result's width.
ModelInfo describe_model(const std::filesystem::path& folder, const ir::Value& result,
                         const compiler::Plan& plan, const device::Device& device);

/// The checkpoint, with any adapter applied.
TensorMap open_weights(const std::filesystem::path& folder, const LoadOptions& options);

struct CompiledModel {
  ModelInfo info;  ///< But for `usable_context`.
  compiler::Plan plan;
  std::uint64_t streamed_bytes = 0;  ///< The weights that a greedy step reads whole.
  ir::Value graph;                   ///< As the model's file wrote it.
  ir::Value predictor;
  TensorMap own_tensors;  ///< What `pestle quantize` stored beside the model's.
  /// Another tool has quantized it, so it is not rounded again.
  bool has_fixed_codes = false;
  /// An encoder-decoder's other plan, and what it reads.
  std::optional<compiler::Plan> encoder;
  ir::Value encoder_graph;
  SourceKind reads = SourceKind::none;
  models::PictureInput pictures;
};

/// The plan and the sizes are those of one shard.
CompiledModel compile_model(const std::filesystem::path& folder, const device::Device& device,
                            const LoadOptions& options, const compiler::Shard& shard = {});

}  // namespace pestle
