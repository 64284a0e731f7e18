#include "cli/model_flags.hpp"

#include "api/team.hpp"

namespace pestle::cli {

Model load_model(const std::string& source, const ModelFlags& flags, int index) {
  return flags.team == nullptr ? Model::load(source, flags) : flags.team->load({source, flags}, index);
}

ModelFlags unquantized(ModelFlags flags) {
  flags.quant = "none";
  flags.kv = "f32";
  return flags;
}

LoadOptions for_encoder(const ModelFlags& flags) {
  if (flags.team == nullptr) return flags;
  flags.observer.warn("an encoder is not split: rank 0 runs it alone");
  return flags.team->localize(flags);
}

}  // namespace pestle::cli
