#include "formats/adapter/contents.hpp"

#include <fmt/ranges.h>

#include <array>

#include "base/error.hpp"
#include "formats/safetensors.hpp"
#include "formats/tensor_names.hpp"

namespace pestle::adapter {
namespace {

constexpr std::string_view peft_prefix = "base_model.model.";
/// Matching a name takes time that grows with the square of its length.
constexpr std::size_t max_name_bytes = 1024;

struct Role {
  std::string_view ending;
  std::optional<StoredTensor> Factors::* place;
  bool is_embedding = false;
};

constexpr std::array roles{Role{".lora_A.weight", &Factors::a}, Role{".lora_B.weight", &Factors::b},
                           Role{".lora_B.bias", &Factors::bias}, Role{".lora_embedding_A", &Factors::a, true},
                           Role{".lora_embedding_B", &Factors::b, true}};

bool add_factor(const std::string& name, const StoredTensor& tensor, Contents& contents) {
  for (const Role& role : roles) {
    if (!name.ends_with(role.ending)) continue;
    Factors& factors = contents.factors[name.substr(0, name.size() - role.ending.size())];
    if (factors.*role.place) fail("{}: tensor \"{}\" repeats a factor", tensor.file->path().string(), name);
    factors.*role.place = tensor;
    factors.is_embedding = role.is_embedding;
    return true;
  }
  return false;
}

void add_whole(const std::string& name, const StoredTensor& tensor, const Settings& settings,
               Contents& contents) {
  const std::string original = without(without(name, ".base_layer"), ".original_module");
  const std::string copy = without(without(name, ".modules_to_save.default"), ".modules_to_save");
  if (original != name) {
    contents.originals[original] = tensor;
  } else if (copy != name) {
    // PEFT loads the plain name, and saves this one beside it at times.
    contents.copies.emplace(copy, tensor);
  } else {
    (settings.saves(name) ? contents.copies : contents.originals)[name] = tensor;
  }
}

void require_complete(const std::string& module, const Factors& factors, const Settings& settings,
                      const std::filesystem::path& file) {
  if (!factors.a || !factors.b)
    fail("{}: \"{}\" has no {}", file.string(), module, factors.a ? "lora_B" : "lora_A");
  if (factors.a->shape.size() != 2 || factors.b->shape.size() != 2) {
    fail("{}: the factors of \"{}\" have shapes {} and {}, but must be matrices{}", file.string(), module,
         factors.a->shape, factors.b->shape,
         factors.a->shape.size() > 2 ? "; LoRA on a convolution is not supported" : "");
  }
  if (factors.bias.has_value() != settings.has_biases()) {
    fail("{}: \"{}\" has {} lora_B.bias, though \"lora_bias\" is {}", file.string(), module,
         factors.bias ? "a" : "no", settings.has_biases());
  }
}

}  // namespace

std::string without(std::string name, std::string_view component) {
  const std::string inside = std::string(component) + '.';
  name += '.';
  for (std::size_t at = 0; (at = name.find(inside, at)) != std::string::npos;)
    name.erase(at, component.size());
  name.pop_back();
  return name;
}

Contents read_contents(const std::filesystem::path& file, const Settings& settings) {
  Contents contents;
  for (const auto& [key, tensor] : read_safetensors(file)) {
    if (key.size() > max_name_bytes)
      fail("{}: a tensor's name has {} bytes, over the limit of {}", file.string(), key.size(),
           max_name_bytes);
    const std::string name = key.substr(key.starts_with(peft_prefix) ? peft_prefix.size() : 0);
    if (!tensor.type)
      fail("{}: tensor \"{}\" has type {}; weights must be F32, F16 or BF16", file.string(), key,
           tensor.type_name);
    if (add_factor(name, tensor, contents)) continue;
    if (name.find(".lora_") != std::string::npos) {
      fail("{}: tensor \"{}\" is {}; only plain LoRA is supported", file.string(), key,
           name.find(".lora_magnitude_vector") != std::string::npos ? "DoRA's" : "of an unknown kind");
    }
    add_whole(name, tensor, settings, contents);
  }
  for (const auto& [module, factors] : contents.factors) require_complete(module, factors, settings, file);
  standardize_names(contents.originals);
  standardize_names(contents.copies);
  return contents;
}

}  // namespace pestle::adapter
