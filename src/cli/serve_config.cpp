#include "cli/serve_config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/isa.hpp"
#include "base/nearest_name.hpp"
#include "cli/command_options.hpp"
#include "cli/toml_file.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/paths.hpp"
#include "gpu/driver/platforms.hpp"
#include "loading/devices.hpp"
#include "loading/model_files.hpp"
#include "loading/plan_options.hpp"
#include "server/guards.hpp"

namespace pestle::cli {
namespace {

constexpr std::size_t max_config_bytes = 64 << 10;
/// `models`, a model's table, and a list in that.
constexpr int config_depth = 3;

/// The flags that one model can have for itself. The others choose the device and the threads, which all
/// models share, or are the server's.
constexpr auto own_flags = std::to_array<std::string_view>(
    {"quant", "kv", "context", "lora", "chat-template", "batch-tokens", "draft", "kv-memory", "prefix-cache",
     "prefix-cache-size", "think", "truncate", "allow-token-ids", "max-running", "max-queue",
     "unload-after"});
/// The keys of a model's table that are no flags.
constexpr auto table_keys = std::to_array<std::string_view>({"source", "aliases", "load"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

/// Refuses what the flags' own code lets through, and what would otherwise fail only as the server starts.
void check_values(const ServeCommand& command) {
  validate(command.load);
  choose_isa(command.load.isa);
  if (names_gpu(command.load)) gpu::parse_device(command.load.device);
  const server::Guards guards(command.server, /*is_on_loopback=*/true);
}

std::vector<std::string> texts_in(const TomlValue& entry) {
  if (entry.type == TomlValue::Type::text) return {entry.text};
  std::vector<std::string> texts;
  for (const TomlValue& item : entry.items) {
    if (item.type == TomlValue::Type::text) texts.push_back(item.text);
  }
  if (entry.type != TomlValue::Type::list || texts.size() != entry.items.size())
    reject_argument(R"({} takes a list of texts, such as ["a", "b"])", entry.key);
  return texts;
}

/// The entry as the flag would be typed, once for each value.
std::vector<std::string> values_for(const Flag& flag, const TomlValue& entry) {
  if (flag.repeats) return texts_in(entry);
  const bool is_boolean = entry.type == TomlValue::Type::boolean;
  if (flag.placeholder.empty()) {
    if (!is_boolean) reject_argument("{} takes true or false, without quotes", entry.key);
    return {entry.text};
  }
  if (is_boolean && flag.placeholder == "on|off") return {entry.text == "true" ? "on" : "off"};
  if (entry.type != TomlValue::Type::text && entry.type != TomlValue::Type::number)
    reject_argument("{} takes one text or number: {}", entry.key, flag.placeholder);
  return {entry.text};
}

class ConfigReader {
 public:
  explicit ConfigReader(const std::filesystem::path& file)
      : folder_(std::filesystem::absolute(file).parent_path()),
        flags_(list_flags([this](Options options) { declare(options, target_); })) {
    std::erase_if(flags_,
                  [](const Flag& flag) { return flag.key == "config" || flag.key == "served-model-name"; });
  }
  ConfigReader(const ConfigReader&) = delete;
  ConfigReader& operator=(const ConfigReader&) = delete;

  /// `command` with a key from the top of the file.
  ServeCommand with_key(ServeCommand command, const TomlValue& entry) {
    target_ = std::move(command);
    blaming_place(entry.place, [&] {
      if (is_among(table_keys, entry.key)) reject_argument("{} belongs in a table, [models.NAME]", entry.key);
      set_flag(entry, std::to_array<std::string_view>({"models"}));
    });
    return target_;
  }

  ModelToServe read_model(const ServeCommand& command, const TomlValue& table) {
    static_cast<ServingFlags&>(target_) = command.for_each_model();
    ModelToServe model{.name = table.key, .place = table.place};
    for (const TomlValue& entry : table.items) blaming_place(entry.place, [&] { read_key(entry, model); });
    if (table.type != TomlValue::Type::table || model.source.empty()) {
      reject_argument(R"({}: the model "{}" needs a table with its folder, file or Hub id: source = "...")",
                      table.place, table.key);
    }
    model.flags = static_cast<const ServingFlags&>(target_);
    return model;
  }

 private:
  void read_key(const TomlValue& entry, ModelToServe& model) {
    if (entry.type == TomlValue::Type::table) {
      reject_argument(R"(a model's table holds no tables; a name with a dot needs quotes: [models."{}.{}"])",
                      model.name, entry.key);
    } else if (entry.key == "source") {
      model.source = model_path(values_for({.placeholder = "MODEL"}, entry).front());
    } else if (entry.key == "aliases") {
      model.aliases = texts_in(entry);
    } else if (entry.key == "load") {
      if (entry.text != "start" && entry.text != "request")
        reject_argument(R"(load takes "start" or "request")");
      model.is_pinned = entry.text == "start";
    } else if (!is_among(own_flags, entry.key) && std::ranges::count(flags_, entry.key, &Flag::key) > 0) {
      reject_argument("{} is for the whole server; move it above the first table", entry.key);
    } else {
      set_flag(entry, table_keys);
      model.own_flags.insert(entry.key);
    }
  }

  void set_flag(const TomlValue& entry, std::span<const std::string_view> other_keys) {
    const auto flag = std::ranges::find(flags_, entry.key, &Flag::key);
    if (flag == flags_.end()) refuse_key(entry.key, other_keys);
    for (const std::string& value : values_for(*flag, entry)) flag->take(with_path_resolved(*flag, value));
    check_values(target_);
  }

  [[noreturn]] void refuse_key(const std::string& key, std::span<const std::string_view> other_keys) const {
    std::vector<std::string_view> names(other_keys.begin(), other_keys.end());
    for (const Flag& flag : flags_) names.emplace_back(flag.key);
    if (const std::optional<std::string_view> meant = nearest_name(key, names))
      reject_argument(R"(unknown key "{}"; did you mean "{}"?)", key, *meant);
    reject_argument(R"(unknown key "{}"; the keys here are {} and the flags of 'pestle serve --help')", key,
                    fmt::join(other_keys, ", "));
  }

  std::string with_path_resolved(const Flag& flag, const std::string& value) const {
    if (flag.key == "lora") return model_path(value);
    if (flag.key == "draft") return names_draft_model({.draft = value}) ? model_path(value) : value;
    return flag.placeholder == "FILE" || flag.placeholder == "DIR" ? file_path(value) : value;
  }

  /// No shell has seen it, so a tilde is expanded here.
  std::string file_path(const std::string& value) const {
    if (value.empty()) return value;
    return value.starts_with("~/") ? environment("HOME") + value.substr(1) : (folder_ / value).string();
  }

  /// A Hub id, unless there is such a folder beside the file, or it could not be one.
  std::string model_path(const std::string& value) const {
    const bool is_gguf_file = value.ends_with(".gguf") && value.find(':') == std::string::npos;
    if (is_listed(folder_ / value) || is_gguf_file || !hub::parse_model_id(value)) return file_path(value);
    // The revision keeps it from meaning a folder of that name where the server was started.
    return is_listed(value) && value.find('@') == std::string::npos ? value + "@main" : value;
  }

  std::filesystem::path folder_;
  ServeCommand target_;  ///< What `flags_` write to.
  std::vector<Flag> flags_;
};

}  // namespace

std::vector<ModelToServe> read_serve_config(ServeCommand& command, const FlagNames& given) {
  check_values(command);  // Or the file would be blamed for the command line.
  const std::vector<TomlValue> entries = read_toml_file(command.config_file, max_config_bytes, config_depth);
  ConfigReader reader(command.config_file);
  for (const TomlValue& entry : entries) {
    if (entry.key == "models") continue;
    if (given.contains(entry.key)) {
      reader.with_key({}, entry);  // It is overruled, but must still be right.
    } else {
      command = reader.with_key(command, entry);
    }
  }
  std::vector<ModelToServe> models;
  const auto tables = std::ranges::find(entries, "models", &TomlValue::key);
  if (tables == entries.end()) return models;
  if (tables->type != TomlValue::Type::table)
    reject_argument("{}: give each model a table of its own, as in [models.NAME]", tables->place);
  for (const TomlValue& table : tables->items) models.push_back(reader.read_model(command, table));
  return models;
}

}  // namespace pestle::cli
