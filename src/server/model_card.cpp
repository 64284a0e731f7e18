#include "server/model_card.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "device/device.hpp"
#include "formats/gguf/shards.hpp"
#include "formats/paths.hpp"
#include "loading/picture_encoder.hpp"

namespace pestle::server {
namespace {

/// A listing also shows models that are damaged.
bool has_readable_tower(const std::filesystem::path& model) try {
  return has_tower(model);
} catch (const Error&) {
  return false;
}

}  // namespace

void ModelCard::describe_files(const std::filesystem::path& model) {
  path = model;
  takes_pictures = has_readable_tower(model);
  disk_bytes = modified = 0;
  const bool is_gguf = !is_folder(model);
  for (const std::string& file :
       is_gguf ? gguf::shard_names(model.filename().string()) : list_folder(model)) {
    struct stat status{};
    if (::stat(((is_gguf ? model.parent_path() : model) / file).c_str(), &status) != 0) continue;
    if (!S_ISREG(status.st_mode)) continue;
    disk_bytes += status.st_size;
    modified = std::max(modified, status.st_mtime);
  }
}

void ModelCard::describe_compiled(const ModelInfo& info) {
  family = info.family;
  parameters = info.parameters;
  weight_type = info.weight_type;
  context = info.usable_context > 0 ? info.usable_context : info.context;
}

void ModelCard::describe_loaded(const ServedModel& served) {
  const ModelInfo& info = served.info;
  describe_compiled(info);
  const ServiceStats stats = served.service == nullptr ? ServiceStats() : served.service->stats();
  const std::uint64_t tokens = (stats.used_pages + stats.cached_pages) * device::page_tokens;
  loaded = Loaded{.memory_bytes = info.weight_bytes + info.arena_bytes + tokens * info.kv_bytes_per_token};
}

}  // namespace pestle::server
