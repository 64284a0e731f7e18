#include "loading/fingerprint.hpp"

#include <fmt/ranges.h>

#include "base/low_rank_update.hpp"
#include "device/cache_files.hpp"
#include "ir/constant_values.hpp"
#include "loading/model_compilation.hpp"
#include "loading/model_files.hpp"
#include "loading/plan_options.hpp"

namespace pestle {
namespace {

/// About a second's reading from a slow disk, and a few hundredths from memory.
constexpr std::int64_t most_bytes_read = 512 << 20;
constexpr std::int64_t block_bytes = 64 << 10;
constexpr std::size_t shown_digits = 12;

/// Of every `step`th block, and the last.
std::string sample(const MappedFile& file, std::span<const std::byte> bytes, std::int64_t step) {
  std::string digests;
  const auto add = [&](std::int64_t block) {
    const std::span<const std::byte> rest = bytes.subspan(block * block_bytes);
    digests += device::digest(
        {reinterpret_cast<const char*>(rest.data()), std::min<std::size_t>(rest.size(), block_bytes)});
    // Other ranks' weights must not stay resident.
    if (block % 64 == 63) file.release_pages(bytes);
  };
  const std::int64_t blocks = ceil_div(std::ssize(bytes), block_bytes);
  for (std::int64_t block = 0; block + 1 < blocks; block += step) add(block);
  if (blocks > 0) add(blocks - 1);
  file.release_pages();
  return device::digest(digests);
}

std::string shown(std::string_view bytes) {
  return "the digest " + device::digest(bytes).substr(0, shown_digits);
}

}  // namespace

std::vector<comm::Setting> describe_options(const LoadOptions& options, const device::Device& device) {
  return {{"--quant", options.quant},
          {"--device", device.traits().is_host ? "cpu" : device.traits().target},
          {"--kv", kv_name(options)},
          {"--context", options.context ? std::to_string(*options.context) : "the model's own"},
          {"--batch-tokens", std::to_string(options.batch_tokens)},
          {"--draft", names_draft_model(options) ? "a model"
                      : options.draft.empty()    ? "none"
                                                 : options.draft},
          {"--lora", options.lora.empty() ? "none" : "an adapter"}};
}

std::vector<comm::Setting> describe_checkpoint(const std::filesystem::path& folder,
                                               const LoadOptions& options) {
  LoadOptions quiet = options;
  quiet.observer.on_warning = nullptr;
  const TensorMap tensors = open_weights(folder, quiet);
  std::int64_t total = 1;
  for (const auto& [name, tensor] : tensors) total += std::ssize(tensor.bytes);
  const std::int64_t step = ceil_div(total, most_bytes_read);
  std::string weights;
  std::string adapter;
  for (const auto& [name, tensor] : tensors) {
    options.observer.throw_if_cancelled();
    weights += fmt::format("{} {} {} {}\n", name, tensor.type_name, tensor.shape,
                           sample(*tensor.file, tensor.bytes, step));
    if (tensor.lower_half) weights += sample(*tensor.lower_half->file, tensor.lower_half->bytes, step);
    if (!tensor.update) continue;
    const auto& [left, right, scale, file] = *tensor.update;
    adapter += fmt::format("{} {} {} {}\n", name, scale, sample(*file, ir::stored_bytes(left), step),
                           sample(*file, ir::stored_bytes(right), step));
  }
  return {{"their checkpoint's config.json", shown(read_model_config_text(folder))},
          {"their checkpoint's weights", shown(weights)},
          {"their adapter's weights", shown(adapter)}};
}

}  // namespace pestle
