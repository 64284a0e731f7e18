#include "formats/foreign/methods.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "formats/coded_tensors.hpp"
#include "formats/foreign/fp8.hpp"
#include "formats/foreign/int4.hpp"
#include "formats/foreign/mxfp4.hpp"

namespace pestle::foreign {
namespace {

struct Method {
  Int4Settings int4;
  Fp8Block fp8_block;
};

[[noreturn]] void refuse(const Config& config, std::string_view key, std::string_view what) {
  config.reject(key,
                fmt::format("says that the weights are quantized with {}; Pestle reads FP8, gpt-oss's MXFP4, "
                            "4-bit GPTQ, AWQ and compressed-tensors, and GGUF files, so use one of those, or "
                            "the BF16 model that these were made from",
                            what));
}

void require_one_of(const Config& settings, std::string_view key,
                    std::initializer_list<std::string_view> known) {
  const std::optional<std::string> given = settings.find<std::string>(key);
  const auto is_given = [&](std::string_view word) {
    return std::ranges::equal(word, *given,
                              [](char a, char b) { return a == (b >= 'A' && b <= 'Z' ? b + 32 : b); });
  };
  if (given && std::ranges::none_of(known, is_given)) refuse(settings, key, fmt::format("{:?}", *given));
}

Fp8Block read_block(const Config& settings, std::string_view key, const Fp8Block& fallback) {
  const auto sides = settings.get(key, std::vector{fallback.rows, fallback.columns});
  if (sides.size() != 2 || sides[0] < 1 || sides[1] < 1 || std::ranges::max(sides) > INT32_MAX)
    settings.reject(key, "must be two sizes");
  return {sides[0], sides[1]};
}

/// It is -1 or null where a row is one group.
std::int64_t read_group_size(const Config& settings, std::int64_t fallback) {
  return settings.get("group_size", fallback) == -1 ? INT32_MAX : settings.size("group_size", fallback);
}

Int4Settings read_int4(const Config& settings, Int4Layout layout) {
  const std::string_view key = settings.has("w_bit") ? "w_bit" : "bits";
  if (const std::int64_t bits = settings.size(key, 4); bits != 4)
    refuse(settings, key, fmt::format("{} bits", bits));
  return {layout, read_group_size(settings, 128)};
}

Method read_gptq(const Config& settings) {
  Int4Settings int4 = read_int4(settings, Int4Layout::gptq);
  const std::string_view format = settings.has("checkpoint_format") ? "checkpoint_format" : "format";
  require_one_of(settings, format, {"gptq", "gptq_v2"});
  if (settings.get<bool>("is_marlin_format", false)) refuse(settings, "is_marlin_format", "Marlin");
  if (settings.has("adapter")) refuse(settings, "adapter", "low-rank corrections");
  if (settings.has("rotation")) refuse(settings, "rotation", "rotations");
  // Single modules may have settings of their own.
  const bool is_uniform = !settings.has("dynamic");
  int4.is_symmetric = is_uniform && settings.get<bool>("sym", false);
  int4.may_reorder = !is_uniform || settings.get<bool>("desc_act", true);
  int4.stores_zeros_less_one = !settings.says(format, "gptq_v2");
  return {int4};
}

Method read_awq(const Config& settings) {
  require_one_of(settings, "version", {"gemm"});
  require_one_of(settings, "format", {"gemm"});
  if (settings.says("backend", "llm-awq")) refuse(settings, "backend", "llm-awq");
  return {read_int4(settings, Int4Layout::awq)};
}

Method read_compressed_tensors(const Config& settings) {
  require_one_of(settings, "format",
                 {"pack-quantized", "float-quantized", "naive-quantized", "mixed-precision", "dense"});
  require_one_of(settings.get("sparsity_config", Config::empty()), "format", {"dense"});
  if (settings.get("transform_config", Config::empty()).field_count() > 0)
    refuse(settings, "transform_config", "rotations");
  Method method{{Int4Layout::compressed_tensors, 128}};
  const Config groups = settings.get("config_groups", Config::empty());
  for (const std::string& name : groups.keys()) {
    const std::optional<Config> weights = groups.get<Config>(name).find<Config>("weights");
    if (!weights) continue;
    const auto type = weights->get<std::string>("type", "int");
    const std::int64_t bits = weights->size("num_bits", 8);
    if (!(type == "int" && bits == 4) && !(type == "float" && bits == 8))
      refuse(*weights, "num_bits", fmt::format("{} bits of type {:?}", bits, type));
    if (type == "int") method.int4.group = read_group_size(*weights, INT32_MAX);
    method.int4.needs_zeros = groups.field_count() == 1 && !weights->get<bool>("symmetric", true);
    if (type == "float")
      method.fp8_block = read_block(*weights, "block_structure", {1, read_group_size(*weights, INT32_MAX)});
  }
  return method;
}

/// Nothing if the weights are floats, or Pestle's own codes.
std::optional<Method> read_method(const Config& config) {
  if (read_coded_bits(config)) return std::nullopt;
  // MLX writes two keys, and no method in either.
  if (config.has("quantization")) refuse(config, "quantization", "MLX");
  const std::string_view key =
      config.has("compression_config") ? "compression_config" : "quantization_config";
  const std::optional<Config> settings = config.find<Config>(key);
  if (!settings)
    return config.has("text_config") ? read_method(config.get<Config>("text_config")) : std::nullopt;
  const bool is_bitsandbytes = settings->has("load_in_4bit") || settings->has("load_in_8bit");
  const auto name = settings->get<std::string>(
      "quant_method",
      is_bitsandbytes ? "bitsandbytes" : settings->get<std::string>("quant_algo", "another tool"));
  if (name == "gptq") return read_gptq(*settings);
  if (name == "awq") return read_awq(*settings);
  if (name == "compressed-tensors") return read_compressed_tensors(*settings);
  if (name != "fp8" && name != "fbgemm_fp8" && name != "mxfp4") refuse(config, key, name);
  return Method{.fp8_block = read_block(*settings, "weight_block_size", {})};
}

/// How the tool would round inputs, keys and values. Pestle has its own ways.
bool is_for_activations(std::string_view name) {
  constexpr std::array endings{".input_scale",      ".input_scale_ub", ".input_zero_point",
                               ".activation_scale", ".k_scale",        ".v_scale",
                               ".q_scale",          ".kv_scale",       ".output_scale"};
  return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

}  // namespace

void require_supported_method(const Config& config) { read_method(config); }

void join_parts(const Config& config, TensorMap& tensors) {
  const std::optional<Method> method = read_method(config);
  if (!method) return;
  std::erase_if(tensors, [](const auto& entry) { return is_for_activations(entry.first); });
  join_fp8(method->fp8_block, tensors);
  join_int4(method->int4, tensors);
  join_mxfp4(tensors);
}

}  // namespace pestle::foreign
