// adapter_config.json. Modules and parameters have the names that PEFT gives them, less `base_model.model.`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/adapter/name_pattern.hpp"
#include "formats/config.hpp"
#include "pestle/common.hpp"

namespace pestle::adapter {

/// Throws, naming the field, unless the adapter is a plain LoRA.
void require_plain_lora(const Config& config);

class Settings {
 public:
  /// Warns of fields that it does not know.
  Settings(const std::filesystem::path& file, const Observer& observer);

  std::int64_t rank(std::string_view name) const;
  /// The factor of B * A.
  double scale(std::string_view name) const;

  /// Whether the module has factors; empty if the config does not spell its targets out.
  std::optional<bool> targets_module(std::string_view module) const;
  bool targets_parameter(std::string_view parameter) const;
  /// Whether the adapter has its own trained copy of the module.
  bool saves(std::string_view module) const;

  bool keeps_tables_tied() const { return config_.get<bool>("ensure_weight_tying", false); }
  bool has_biases() const { return config_.get<bool>("lora_bias", false); }

 private:
  /// Modules chosen by one expression, or by a list of endings.
  struct Choice {
    std::optional<NamePattern> pattern;
    std::vector<std::string> endings;

    bool has(std::string_view name) const;
  };

  /// A number, and others for the modules that match a pattern. The first match counts.
  struct ByModule {
    double usual = 0;
    std::vector<std::pair<NamePattern, double>> exceptions;

    double at(std::string_view name) const;
  };

  Config config_;
  ByModule rank_;
  ByModule alpha_;
  bool rank_stabilized_;
  std::optional<Choice> modules_;
  Choice excluded_;
  Choice parameters_;
  Choice saved_;
  std::vector<std::int64_t> layers_;
};

}  // namespace pestle::adapter
