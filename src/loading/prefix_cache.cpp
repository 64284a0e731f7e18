#include "loading/prefix_cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/byte_count.hpp"
#include "base/coded_matrix.hpp"
#include "base/error.hpp"
#include "base/low_rank_update.hpp"
#include "device/cache_files.hpp"
#include "engine/disk/sha256.hpp"
#include "engine/memory/sequence_memory.hpp"
#include "gpu/gpu_device.hpp"
#include "ir/print.hpp"
#include "loading/plan_options.hpp"

namespace pestle {
namespace {

constexpr std::uint64_t usual_prefix_cache_bytes = std::uint64_t{10} << 30;

template <class T>
std::string digest_of(std::span<const T> values) {
  return device::digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

/// Any write changes a file's version. A few samples also tell apart files in read-only images, whose inodes
/// and times may all be the same.
std::string describe_file(const MappedFile& file) {
  constexpr std::int64_t samples = 16;
  constexpr std::int64_t sample_bytes = 4096;
  std::error_code gone;
  std::string text =
      fmt::format("{} {}", std::filesystem::canonical(file.path(), gone).string(), file.version());
  for (std::int64_t i = 0; i < samples; ++i) {
    const Range part = even_part(std::ssize(file.bytes()), samples, i);
    text += digest_of(file.bytes().subspan(part.begin, std::min(part.size(), sample_bytes)));
  }
  file.release_pages();
  return device::digest(text);
}

/// Where each constant is, with what an adapter adds to it.
std::string describe_constants(const ir::Value& graph) {
  std::map<const MappedFile*, std::string> files;
  const auto place = [&](const MatrixView& view, const MappedFile& file) {
    if (!files.contains(&file)) files.emplace(&file, describe_file(file));
    return fmt::format("{} {} ", files.at(&file), view.data - file.bytes().data());
  };
  std::string text;
  for (const ir::Value& node : topological_order(graph)) {
    const auto* constant = node->attributes.find<ir::Constant>();
    if (constant == nullptr) continue;
    const auto& [view, file, values, name, update, coded] = *constant;
    text += values ? digest_of<float>(*values) : place(view, *file);
    if (coded && coded->blocks) text += coded->blocks->version;
    if (update) {
      text += fmt::format("+{} {}{}", update->scale, place(update->left, *update->file),
                          place(update->right, *update->file));
    }
    text += '\n';
  }
  return text;
}

/// An instruction set has the same bits as any other, but may arrange them otherwise in a page. A GPU splits
/// its sums by its size.
std::string describe_device(const device::Device& device) {
  const auto* gpu = dynamic_cast<const gpu::GpuDevice*>(&device);
  if (gpu == nullptr) return device.traits().target;
  const gpu::Properties& properties = gpu->hardware().context.properties();
  return fmt::format("{} {} {} {}", device.traits().target, properties.model, properties.processors,
                     properties.wave_size);
}

}  // namespace

void check_prefix_cache(const LoadOptions& options) {
  if (options.prefix_cache.empty()) {
    if (options.prefix_cache_size) reject_argument("--prefix-cache-size needs a folder: --prefix-cache DIR");
    return;
  }
  engine::PrefixFolder::prepare(options.prefix_cache);
  engine::sha256("");  // Its library may be missing.
}

std::unique_ptr<engine::DiskCache> open_prefix_cache(const CompiledModel& model, const LoadOptions& options) {
  const std::uint64_t bytes = options.prefix_cache_size.value_or(usual_prefix_cache_bytes);
  const std::uint64_t least =
      engine::SequenceMemory::least_stored_prompt * model.info.kv_bytes_per_token + model.info.state_bytes;
  if (bytes < least) {
    options.observer.warn(fmt::format("--prefix-cache-size is {}, but even a prompt of {} tokens takes {}",
                                      format_bytes(bytes), engine::SequenceMemory::least_stored_prompt,
                                      format_bytes(least)));
  }
  return std::make_unique<engine::DiskCache>(options.prefix_cache, bytes, options.observer);
}

std::string describe_bits(const CompiledModel& model, const device::Device& device) {
  const compiler::PlanOptions& options = model.plan.options;
  return fmt::format("{}\n{}\n{} {} {} {} {}\n{}\n{}{}", PESTLE_VERSION, describe_device(device),
                     name_of(options.cache_type), options.weight_bits, options.stored_bits,
                     options.short_context, options.fuses,
                     device::digest(read_model_config_text(model.info.folder)), ir::print(model.graph),
                     describe_constants(model.graph));
}

}  // namespace pestle
