#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <numeric>

#include "api/tools/analysis.hpp"
#include "cpu/cpu_device.hpp"
#include "device/weight_cache.hpp"
#include "engine/disk/part_file.hpp"
#include "engine/disk/prefix_folder.hpp"
#include "formats/adapter/adapter.hpp"
#include "formats/generation_config.hpp"
#include "formats/safetensors.hpp"
#include "fuzz/fuzzing.hpp"
#include "media/pictures/decoding.hpp"
#include "media/pictures/resizing.hpp"
#include "tune/tuning_file.hpp"

namespace pestle::fuzz {
namespace {

cpu::CpuDevice& processor() {
  static cpu::CpuDevice device({.threads = 1, .cache_directory = folders() / "cache"});
  return device;
}

/// The input is the ledger, and the file of a part of 16 bytes whose key is all zeros.
void read_prefix_cache(std::string_view input) {
  constexpr std::int64_t part_bytes = 16;
  static const engine::PrefixFolder folder(folders() / "prefixes", 1 << 20);
  const std::string name = engine::part_file_name({}, engine::Part::lasting);
  const std::filesystem::path path = folder.path_of(name);
  write_file(path, input);
  const engine::PartFile file = engine::PartFile::read(path, part_bytes);
  const bool is_sound = file.state == engine::PartFile::State::sound;
  require(folder.has(name) == is_sound && file.bytes().size() == (is_sound ? part_bytes : 0),
          "a part is whole or is dropped");

  write_file(folder.path_of("ledger"), input);
  const std::array<std::byte, part_bytes> bytes{};
  require(folder.write(name, bytes, std::chrono::system_clock::now()) &&
              std::ranges::equal(engine::PartFile::read(path, part_bytes).bytes(), bytes),
          "a part is kept whatever the ledger says");
}

}  // namespace

/// An input that starts with a brace is a header, a NUL and the data, so that a change need not mend the
/// length.
void safetensors(std::string_view input) {
  std::string bytes(input);
  if (const std::uint64_t length = input.find('\0'); input.starts_with('{') && length != input.npos)
    bytes.erase(length, 1).insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  const std::filesystem::path file = folders() / "fuzzed.safetensors";
  write_file(file, bytes);
  for (const auto& [name, tensor] : read_safetensors(file)) {
    const std::span<const std::byte> whole = tensor.file->bytes();
    require(tensor.bytes.empty() ||
                (tensor.bytes.data() >= whole.data() && &tensor.bytes.back() <= &whole.back()),
            "a tensor is inside its file");
    const double count = std::accumulate(
        tensor.shape.begin(), tensor.shape.end(), 1.0,
        [](double so_far, std::int64_t size) { return size == 0 ? 0 : so_far * static_cast<double>(size); });
    require(!tensor.type || count * size_of(*tensor.type) == static_cast<double>(tensor.bytes.size()),
            "a tensor has its shape's bytes");
  }
}

void config(std::string_view input) {
  const ReplacedFile file(input);
  LoadOptions options;
  if (exists(file.folder() / "adapter" / adapter_config_name)) options.lora = file.folder() / "adapter";
  const CompiledModel model = compile_any_model(file.folder().string(), processor(), options);
  require(model.info.context > 0 && model.plan.arena_bytes > 0, "a model has room for a token");
  read_generation_config(file.folder());
}

/// The input is a line with a quantized model's name, and its header. After a NUL come three bytes that say
/// where in its data the rest goes.
void quantized(std::string_view input) {
  const std::filesystem::path folder = folders() / take_line(input);
  if (folder.parent_path() != folders() || !folder.filename().string().starts_with("quantized")) return;
  static std::map<std::filesystem::path, std::string> originals;
  if (!originals.contains(folder)) originals.emplace(folder, read_file(folder / "model.safetensors"));
  const std::string& original = originals.at(folder);
  std::string data = original.substr(safetensors_data_offset(original).value_or(0));
  const std::string_view header = input.substr(0, input.find('\0'));
  if (const std::string_view patch = input.substr(header.size()); patch.size() > 4) {
    const std::size_t place =
        (load_unaligned<std::uint32_t>(std::as_bytes(std::span(patch)).data()) >> 8) % data.size();
    patch.copy(&data[place], data.size() - place, 4);
  }
  const std::uint64_t length = header.size();
  write_file(folder / "model.safetensors",
             std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header).append(data));
  Model model = Model::load(folder.string(), {.context = 64, .threads = 1, .batch_tokens = 8});
  require(model.generate("ab", {.max_tokens = 4, .ignore_eos = true}).ids.size() == 4,
          "a model that opens runs");
}

/// The input is a header. The data is always the same, and is small numbers in any type.
void gguf_file(std::string_view input) {
  const std::filesystem::path file = folders() / "fuzzed.gguf";
  write_file(file, std::string(input).append(512 << 10, '\x21'));
  Model model = Model::load(file.string(), {.context = 64, .threads = 1, .batch_tokens = 8});
  require(model.generate("ab", {.max_tokens = 2, .ignore_eos = true}).ids.size() == 2,
          "a model that opens runs");
}

/// The input is a prefix cache's files, a tuning file, and the end of a file of packed weights.
void picture(std::string_view input) {
  const media::Size size = media::measure_picture(input);
  if (size.area() > 1 << 16) return;
  const media::Picture decoded = media::decode_picture(input);
  require(decoded.size == size, "a picture has the size that its header gave");
  resize(decoded, {13, 7}, media::Filter::lanczos);
}

void cache(std::string_view input) {
  read_prefix_cache(input);
  static const CompiledModel model = compile_model(folders() / "llama", processor(), {.batch_tokens = 8});
  static const auto packed = processor().pack(model.plan.weights, model.plan.weight_bytes, {});
  static const std::filesystem::path directory = folders() / "cache";
  const std::filesystem::path tuning = tune::tuning_file(directory, processor());
  create_directories(tuning.parent_path());
  write_file(tuning, input);
  for (const auto& [kind, blocking] : tune::read_tuning(directory, processor(), {}))
    require(blocking.is_valid(), "a tuning can be run");

  constexpr std::size_t trailer_bytes = 8192;
  write_file(directory / (std::string(32, 'a') + ".packed"),
             std::string(input) + std::string(trailer_bytes - input.size() % trailer_bytes, '\0'));
  require(device::list_weight_cache(directory).size() == 2, "every cache file is listed");
}

}  // namespace pestle::fuzz
