#include "formats/hub/snapshot.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "formats/adapter/adapter.hpp"
#include "formats/module_list.hpp"
#include "formats/paths.hpp"
#include "formats/weight_files.hpp"

namespace pestle::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view config = "config.json";
constexpr std::string_view generation_config = "generation_config.json";
constexpr std::string_view tokenizer = "tokenizer.json";
constexpr std::string_view tokenizer_config = "tokenizer_config.json";
constexpr std::string_view chat_template = "chat_template.jinja";
constexpr std::array<std::string_view, 4> tokenizer_extras{tokenizer_config, "special_tokens_map.json",
                                                           chat_template, "chat_template.json"};
// These stand in for tokenizer.json in older repositories.
constexpr std::string_view vocabulary = "vocab.json";
constexpr std::string_view merges = "merges.txt";
constexpr std::string_view word_pieces = "vocab.txt";
constexpr std::string_view added_tokens = "added_tokens.json";
constexpr std::array adapter_files{adapter_config_name, adapter_weights_name};

bool is_named_template(std::string_view name) {
  return name.starts_with("additional_chat_templates/") && name.ends_with(".jinja");
}

bool contains(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<std::string> missing_weights(const fs::path& folder) {
  const std::optional<std::string> weights = choose_weights(list_folder(folder));
  if (!weights || !is_file(folder / *weights)) return {weights.value_or(std::string(weights_name))};
  std::vector<std::string> missing;
  if (!is_shard_index(*weights)) return missing;
  try {
    for (const auto& [shard, tensors] : read_shard_index(folder / *weights).shards) {
      if (!is_file(folder / shard)) missing.push_back(shard);
    }
  } catch (const Error&) {
    return {};  // The loader reports a damaged index; an update must get as far as replacing it.
  }
  return missing;
}

/// A damaged file is for the loader to report, and for an update to replace.
template <class Result>
Result unless_damaged(const auto& read) {
  try {
    return read();
  } catch (const Error&) {
    return {};
  }
}

bool has_inline_template(const fs::path& folder) {
  return unless_damaged<bool>(
      [&] { return Config::read_if_present(folder / tokenizer_config).has("chat_template"); });
}

class Fetcher {
 public:
  Fetcher(const CachedRepo& cache, RemoteRepo& remote, const FetchOptions& options, const Observer& observer)
      : cache_(cache),
        remote_(remote),
        options_(options),
        observer_(observer),
        folder_(cache.snapshot(remote.commit())) {}

  void run() {
    if (options_.parts == ModelParts::adapter) return fetch_adapter();
    if (options_.parts == ModelParts::weights) return fetch_weights(find_weights());
    const bool everything = options_.parts == ModelParts::everything;
    if (everything) {
      fetch(generation_config);
      // Where there is no config.json, the kind of weights is usually the reason, and the better message.
      if (!fetch(config)) refuse_missing(config, find_weights());
      if (options_.check_config) options_.check_config(Config::read(folder_ / config));
    }
    const std::string weights = everything ? find_weights() : "";
    if (!fetch_tokenizer()) {
      const std::string problem = fmt::format("{}: has neither {} nor {} with {}, nor {}", remote_.id(),
                                              tokenizer, vocabulary, merges, word_pieces);
      if (!everything) throw Error(problem);
      observer_.warn(problem);
    }
    if (!everything) return;
    if (fetch(module_list_name)) {
      for (const std::string& name : module_files(folder_)) fetch(name);
    }
    fetch_weights(weights);
  }

 private:
  bool is_cached(std::string_view name) const { return !options_.update && is_file(folder_ / name); }

  /// Asks the server, unless the cache knows that the file is absent.
  std::optional<RemoteFile> find(std::string_view name) {
    if (!options_.update && cache_.is_marked_absent(remote_.commit(), name)) return std::nullopt;
    std::optional<RemoteFile> file = remote_.find(std::string(name));
    if (!file) cache_.mark_absent(remote_.commit(), name);
    return file;
  }

  bool exists(std::string_view name) { return is_cached(name) || find(name); }

  /// Returns whether the repository has the file.
  bool fetch(std::string_view name) {
    if (is_cached(name)) return true;
    const std::optional<RemoteFile> file = find(name);
    if (file) cache_.store(remote_, *file, observer_);
    return file.has_value();
  }

  [[noreturn]] void refuse_missing(std::string_view name, std::string_view needed_by) const {
    fail("{}: has no {}, which {} needs", remote_.id(), name, needed_by);
  }

  bool fetch_tokenizer() {
    for (const std::string_view name : tokenizer_extras) fetch(name);
    if (exists(chat_template)) {
      for (const std::string& name : remote_.list()) {
        if (is_named_template(name)) fetch(name);
      }
    }
    // As in transformers, the model's type stands in for a tokenizer class that is not named.
    if (!Config::read_if_present(folder_ / tokenizer_config).has("tokenizer_class")) fetch(config);
    if (fetch(tokenizer)) return true;
    const bool has_merges = exists(vocabulary) && exists(merges);
    if (!has_merges && !exists(word_pieces)) return false;
    fetch(added_tokens);
    return has_merges ? fetch(merges) && fetch(vocabulary) : fetch(word_pieces);
  }

  std::string find_weights() {
    for (const std::string_view name : {weights_name, shard_index_name}) {
      if (exists(name)) return std::string(name);
    }
    std::vector<std::string> names = remote_.list();
    if (names.empty()) {
      for (const char* name :
           {"pytorch_model.bin", "pytorch_model.bin.index.json", "consolidated.safetensors"}) {
        if (remote_.find(name)) names.emplace_back(name);
      }
    }
    std::erase_if(names, [](const std::string& name) { return name.find('/') != std::string::npos; });
    if (const std::optional<std::string> other = choose_weights(names)) return *other;
    refuse_weights(names, remote_.id());
  }

  void fetch_adapter() {
    if (!fetch(adapter_config_name)) refuse_missing(adapter_config_name, "an adapter");
    if (options_.check_config) options_.check_config(Config::read(folder_ / adapter_config_name));
    if (!fetch(adapter_weights_name)) refuse_missing(adapter_weights_name, "an adapter");
  }

  void fetch_weights(const std::string& weights) {
    if (!fetch(weights)) refuse_missing(weights, "the model");
    if (!is_shard_index(weights)) return;
    const ShardIndex index = read_shard_index(folder_ / weights);
    // A missing shard should not come to light only after the others have been downloaded.
    for (const auto& [shard, tensors] : index.shards) {
      if (!exists(shard)) refuse_missing(shard, weights);
    }
    for (const auto& [shard, tensors] : index.shards) fetch(shard);
  }

  const CachedRepo& cache_;
  RemoteRepo& remote_;
  const FetchOptions& options_;
  const Observer& observer_;
  fs::path folder_;
};

}  // namespace

std::span<const std::string_view> likely_files(ModelParts parts) {
  if (parts == ModelParts::adapter) return adapter_files;
  static constexpr std::array weight_files{weights_name, shard_index_name};
  if (parts == ModelParts::weights) return weight_files;
  static constexpr std::array names{config, tokenizer, vocabulary};
  return std::span(names).subspan(parts == ModelParts::everything ? 0 : 1);
}

Gaps find_gaps(const CachedRepo& cache, const std::string& commit, const FetchOptions& options) {
  const fs::path folder = cache.snapshot(commit);
  const std::optional<std::vector<std::string>> listing = cache.listing(commit);
  const auto has = [&](std::string_view name) { return is_file(folder / name); };
  const auto is_absent = [&](std::string_view name) {
    return listing ? std::ranges::find(*listing, name) == listing->end()
                   : cache.is_marked_absent(commit, name);
  };
  const bool everything = options.parts == ModelParts::everything;

  if (options.parts == ModelParts::weights) return {.essential = missing_weights(folder)};
  Gaps gaps;
  if (options.parts == ModelParts::adapter) {
    for (const std::string_view name : adapter_files) {
      if (!has(name)) gaps.essential.emplace_back(name);
    }
    return gaps;
  }
  if (everything) {
    gaps.essential = missing_weights(folder);
    if (!has(config)) gaps.essential.emplace_back(config);
  }
  const bool has_tokenizer = has(tokenizer) || (has(vocabulary) && has(merges)) || has(word_pieces);
  const bool repo_has_none =
      is_absent(tokenizer) && (is_absent(vocabulary) || is_absent(merges)) && is_absent(word_pieces);
  // A whole model can be inspected without a tokenizer.
  if (!has_tokenizer && !(everything && repo_has_none)) gaps.essential.emplace_back(tokenizer);

  for (const std::string& name : listing.value_or(std::vector<std::string>())) {
    const bool is_read = contains(tokenizer_extras, name) || is_named_template(name) || name == tokenizer ||
                         (name == added_tokens && !has(tokenizer)) ||
                         (name == generation_config && everything);
    if (is_read && !has(name)) gaps.optional.push_back(name);
  }
  const auto may_lack = [&](std::string_view name) { return !has(name) && !is_absent(name); };
  if (may_lack(tokenizer_config)) gaps.suspected.emplace_back(tokenizer_config);
  if (everything) {
    const auto read_kind = [&] {
      return options.is_encoder && options.is_encoder(Config::read(folder / config));
    };
    const bool is_encoder = unless_damaged<bool>(read_kind);
    if ((is_encoder || listing) && may_lack(module_list_name)) gaps.optional.emplace_back(module_list_name);
    const auto names = unless_damaged<std::vector<std::string>>([&] { return module_files(folder); });
    std::ranges::copy_if(names, std::back_inserter(gaps.optional), may_lack);
    if (is_encoder || has(module_list_name)) return gaps;
  }
  if (everything && may_lack(generation_config)) gaps.suspected.emplace_back(generation_config);
  if (may_lack(chat_template) && !has_inline_template(folder)) gaps.suspected.emplace_back(chat_template);
  return gaps;
}

void fill_snapshot(const CachedRepo& cache, RemoteRepo& remote, const FetchOptions& options,
                   const Observer& observer) {
  Fetcher(cache, remote, options, observer).run();
}

}  // namespace pestle::hub
