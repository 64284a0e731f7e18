#include "loading/compiled_tower.hpp"

#include <utility>

#include "compiler/compile.hpp"
#include "formats/coded_tensors.hpp"
#include "loading/model_compilation.hpp"
#include "loading/plan_options.hpp"

namespace pestle {
namespace {

/// A tower is small and bound by arithmetic, so fewer bits would lose detail and save no time.
constexpr int tower_bits = 8;

compiler::Plan compile_tower_part(const ir::Value& result, std::string_view name, std::int64_t tokens,
                                  const device::Device& device, bool quantizes) {
  // The graph is optimised for one size, so that a picture's bits do not depend on those before it.
  compiler::Plan plan =
      compile_graph(result, device, {.weight_bits = quantizes ? tower_bits : 0, .whole_sequences = true});
  plan.options.max_tokens = plan.options.max_outputs = tokens;
  plan = compiler::lower(plan.optimized, device, plan.options);
  for (device::WeightSource& source : plan.weights) source.variant += name;
  return plan;
}

}  // namespace

CompiledTower compile_tower(const models::Tower& tower, const std::filesystem::path& model, std::int64_t rows,
                            const device::Device& device, const LoadOptions& options) {
  const models::TowerGraphs graphs = build_tower(tower, open_weights(model, options));
  const bool quantizes = weight_bits(options) != 0 || read_coded_bits(read_model_config(model));
  const std::int64_t patches = rows * tower.form.block_side * tower.form.block_side;
  return {compile_tower_part(graphs.body, " tower", patches, device, quantizes),
          compile_tower_part(graphs.connector, " connector", rows, device, quantizes)};
}

}  // namespace pestle
