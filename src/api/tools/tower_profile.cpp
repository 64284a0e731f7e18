#include "api/tools/tower_profile.hpp"

#include <array>

#include "api/tools/profiling.hpp"
#include "loading/model_compilation.hpp"
#include "loading/running_tower.hpp"
#include "media/pictures/decoding.hpp"

namespace pestle {

tune::Profile profile_tower(std::string_view model, std::string_view picture, const LoadOptions& options,
                            int repetitions) {
  const auto device = open_device(options);
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  const auto tower = open_tower(folder);
  const media::Picture tile = tower->cut(media::decode_picture(picture)).front();
  const CompiledTower compiled =
      compile_tower(*tower, folder, tower->grid_of(tile.size).area(), *device, options);
  RunningTower running(compiled, *device, options.observer);

  const compiler::Plan& plan = compiled.body;
  const std::int64_t patches = plan.options.max_tokens;
  const std::array segments{device::Segment{.tokens = static_cast<std::int32_t>(patches)}};
  const PhaseSetup setup{
      "tile", {{patches, patches, 1}, segments}, repetitions, plan.weight_bytes + plan.arena_bytes};
  tune::Profile profile = start_profile(model, plan, *device);
  profile.phases.push_back(measure_phase(setup, plan, *device, options, [&](std::span<double> ends) {
    running.time_kernels(ends);
    running.run(*tower, tile);
  }));
  return profile;
}

}  // namespace pestle
