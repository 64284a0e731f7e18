#include "loading/plan_options.hpp"

#include <sstream>

#include "base/error.hpp"
#include "base/file.hpp"
#include "loading/devices.hpp"

namespace pestle {
namespace {

constexpr int max_batch_tokens = 65536;

}  // namespace

int weight_bits(const LoadOptions& options) {
  if (options.quant == "none") return 0;
  if (options.quant == "q8") return 8;
  if (options.quant == "q4") return 4;
  reject_argument("quantization \"{}\" is not supported; choose none, q8 or q4", options.quant);
}

std::string kv_name(const LoadOptions& options) {
  if (options.kv != "auto") return options.kv;
  return options.quant == "none" && !names_gpu(options) ? "f32" : "f16";
}

device::CacheType cache_type(const LoadOptions& options) {
  const std::string name = kv_name(options);
  if (name == "f32") return device::CacheType::f32;
  if (name == "f16") return device::CacheType::f16;
  if (name == "q8") return device::CacheType::q8;
  reject_argument("the KV type \"{}\" is not supported; choose auto, f32, f16 or q8", options.kv);
}

void validate(const LoadOptions& options) {
  weight_bits(options);
  cache_type(options);
  if (options.context.value_or(1) < 1)
    reject_argument("the context must be 1 token or more, not {}", *options.context);
  if (options.batch_tokens < 1 || options.batch_tokens > max_batch_tokens) {
    reject_argument("batch tokens must be from 1 to {}, not {}", max_batch_tokens, options.batch_tokens);
  }
}

bool is_left_out(std::string_view part) {
  std::istringstream names(environment("PESTLE_WITHOUT"));
  bool found = false;
  for (std::string name; std::getline(names, name, ',');) {
    if (name != "fusion" && name != "planning" && name != "tuning" && name != "pacing")
      reject_argument("PESTLE_WITHOUT lists fusion, planning, tuning or pacing, not \"{}\"", name);
    found = found || name == part;
  }
  return found;
}

}  // namespace pestle
