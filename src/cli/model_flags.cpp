#include "cli/model_flags.hpp"

#include <memory>

#include "api/states.hpp"
#include "loading/devices.hpp"
#include "loading/kv_memory.hpp"
#include "loading/team.hpp"

namespace pestle::cli {

Model load_model(const std::string& source, const ModelFlags& flags, int index) {
  if (flags.team == nullptr) return Model::State::wrap(load_decoder(source, flags, flags.kv_share));
  return Model::State::wrap(flags.team->load({source, flags, flags.kv_share}, index));
}

LoadOptions local_options(const ModelFlags& flags) {
  if (flags.team == nullptr) return flags;
  return flags.team->localize(flags);
}

ModelFlags with_kv_divided(ModelFlags flags, std::int64_t fixed_bytes, std::int64_t decoders) {
  Team* const team = flags.team;
  const std::unique_ptr<device::Device> device = open_device(local_options(flags));
  const int sharers = team != nullptr && device->traits().is_host ? team->host_ranks() : 1;
  const KvMemory all =
      find_kv_memory(*device, fixed_bytes / (team == nullptr ? 1 : team->job().size()), sharers, flags);
  flags.kv_share = all.bytes / decoders;
  flags.kv_memory = all.is_chosen ? flags.kv_share : std::nullopt;
  return flags;
}

ModelFlags unquantized(ModelFlags flags) {
  flags.quant = "none";
  flags.kv = "f32";
  return flags;
}

LoadOptions for_encoder(const ModelFlags& flags) {
  if (flags.team != nullptr) flags.observer.warn("an encoder is not split: rank 0 runs it alone");
  return local_options(flags);
}

}  // namespace pestle::cli
