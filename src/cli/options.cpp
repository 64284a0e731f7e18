#include "cli/options.hpp"

#include <cmath>
#include <utility>

#include "cli/progress.hpp"

namespace pestle::cli {

std::uint64_t Options::parse_size(const std::string& text, const std::string& option) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, std::chars_format::fixed);
  std::string_view unit(stop, end);
  const std::size_t power = unit.empty() ? unit.npos : std::string_view("KkMmGgTt").find(unit.front());
  if (power != unit.npos) {
    value = std::ldexp(value, 10 * static_cast<int>(power / 2 + 1));
    unit.remove_prefix(unit.substr(1) == "iB" || unit.substr(1) == "i" ? 2 : 1);
  }
  if (error != std::errc() || !(unit.empty() || unit == "B" || unit == "b") ||
      !(value >= 1 && value < 0x1p62))
    reject_argument("{} takes a size such as 512M or 4G, not \"{}\"", option, text);
  return static_cast<std::uint64_t>(value);
}

void Options::record(const std::string& names, Flag flag) {
  const std::size_t dashes = names.find("--");
  if (flags_ == nullptr || dashes == std::string::npos) return;
  flag.key = names.substr(dashes + 2);
  flags_->push_back(std::move(flag));
}

Option Options::list(const std::string& name, const std::string& placeholder,
                     std::vector<std::string>& target, const std::string& help) {
  const Option option =
      each(name, placeholder, help, [&target](const std::string& value) { target.push_back(value); });
  if (flags_ != nullptr && name.starts_with("--")) flags_->back().repeats = true;
  return option;
}

Option Options::flag(const std::string& name, bool& target, const std::string& help) {
  const auto take = [&target, on = !target](const std::string& value) { target = on == (value == "true"); };
  record(name, {.take = take});
  return on_flag(name, help, [take] { take("true"); });
}

Option Options::json(bool& target) { return flag("--json", target, "Print one JSON object"); }

Option Options::chat_template(std::filesystem::path& target) {
  return file("--chat-template", target, "A Jinja template to use instead of the model's own");
}

Option Options::parse_special(ChatOptions& chat) {
  return flag("--parse-special", chat.parse_special, "Let special tokens in chat messages act as such");
}

Option Options::think(std::optional<bool>& target) {
  return each("--think", "on|off", "For a model that can think (default: as its chat template says)",
              [&target](const std::string& value) {
                if (value != "on" && value != "off")
                  reject_argument("--think takes on or off, not \"{}\"", value);
                target = value == "on";
              });
}

void Options::loading(ModelFlags& load) {
  load.observer = console_observer();
  load.command = command_name();
  load.draft = "none";
  heading("Model");
  text("--quant", "none|q8|q4", load.quant, "Weights (default: none, the checkpoint's own)");
  text("--kv", "auto|f32|f16|q8", load.kv, "Cached keys and values (default: auto)");
  number("--context", load.context, "Most tokens in a sequence (default: the model's own)", 1);
  each("--lora", "DIR", "A PEFT LoRA adapter to merge into the (first) model: a folder or a Hub id",
       [&load](const std::string& adapter) {
         if (adapter.empty() || !load.lora.empty())
           reject_argument("--lora takes one adapter's folder or Hub id");
         load.lora = adapter;
       });
  chat_template(load.chat_template);
  number("--threads", load.threads, "Default: what affinity, cores and the cgroup quota allow", 1);
  number("--batch-tokens", load.batch_tokens,
         fmt::format("Most tokens in one step (default: {})", load.batch_tokens), 1);
  text("--isa", "auto|portable|avx2|avxvnni|avx512|neon", load.isa, "Instruction set (default: auto)");
  text("--device", "auto|cpu|cuda|hip", load.device,
       "Where it runs; cuda:N and hip:N choose a GPU (default: auto, the CPU)");
  flag("--no-jit", load.jit, "Use precompiled kernels only, which give the same bits");
  each("--parallel", "tensor|pipeline", "Split the model over the ranks that mpirun started",
       [&load](const std::string& value) {
         for (const compiler::Split split : {compiler::Split::tensor, compiler::Split::pipeline}) {
           if (value != name_of(split)) continue;
           load.parallel = split;
           return;
         }
         reject_argument("--parallel takes tensor or pipeline, not \"{}\"", value);
       });
}

void Options::generating(ModelFlags& load) {
  loading(load);
  load.draft = LoadOptions().draft;
  each("--draft", "auto|none|ngram|self|MODEL",
       "How to guess tokens ahead, which never changes them (default: auto)",
       [&load](const std::string& value) {
         if (value.empty()) reject_argument("--draft takes auto, none, ngram, self or a model, not \"\"");
         load.draft = value;
       });
  size("--kv-memory", load.kv_memory,
       "Most memory for keys and values, such as 512M (default: from what is free)");
  each("--prefix-cache", "DIR", "Keep long prompts' keys and values in this folder, for later runs",
       [&load](const std::string& value) {
         if (value.empty()) reject_argument("--prefix-cache takes a folder, not \"\"");
         load.prefix_cache = value;
       });
  size("--prefix-cache-size", load.prefix_cache_size, "Most disk for that folder (default: 10G)");
}

}  // namespace pestle::cli
