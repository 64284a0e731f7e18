#include "formats/model_folder.hpp"

#include <fmt/ranges.h>

#include <exception>

#include "base/error.hpp"
#include "formats/adapter/adapter.hpp"
#include "formats/hub/cached_repo.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/hub/settings.hpp"
#include "formats/hub/snapshot.hpp"
#include "formats/paths.hpp"

namespace pestle {
namespace {

namespace fs = std::filesystem;

/// What the cache has of a model under one of its names.
struct CachedCopy {
  hub::CachedRepo cache;
  std::optional<std::string> commit;
  hub::Gaps gaps;

  enum class State : std::uint8_t { absent, partial, usable, complete };

  State state() const {
    if (!commit) return State::absent;
    if (!gaps.essential.empty()) return State::partial;
    return gaps.optional.empty() ? State::complete : State::usable;
  }
};

CachedCopy best_cached_copy(const fs::path& root, const hub::ModelId& id, const FetchOptions& options) {
  std::optional<CachedCopy> best;
  for (const std::string& name : id.names) {
    CachedCopy copy{hub::CachedRepo(root, name)};
    copy.commit = copy.cache.commit_of(id.revision);
    if (copy.commit) copy.gaps = hub::find_gaps(copy.cache, *copy.commit, options);
    if (!best || copy.state() > best->state()) best = std::move(copy);
  }
  return best.value();
}

/// The first of `revisions` that the Hub has, under any of the model's names.
hub::RemoteRepo open_remote(const hub::ModelId& id, const std::vector<std::string>& revisions,
                            ModelParts parts, const Observer& observer) {
  std::exception_ptr failure;
  for (const std::string& revision : revisions) {
    for (const std::string& name : id.names) {
      try {
        return {name, revision, hub::likely_files(parts), observer};
      } catch (const hub::NotFound&) {
        if (name == id.names.front()) failure = std::current_exception();
      }
    }
  }
  std::rethrow_exception(failure);
}

fs::path fetch(const CachedCopy& copy, const hub::ModelId& id, const FetchOptions& options,
               const Observer& observer) {
  std::vector<std::string> revisions{id.revision};
  // A partial snapshot is completed at its own commit, unless the repository's history has been rewritten.
  if (copy.commit && !options.update && *copy.commit != id.revision) {
    revisions.insert(revisions.begin(), *copy.commit);
  }
  hub::RemoteRepo remote = open_remote(id, revisions, options.parts, observer);
  hub::fill_snapshot(copy.cache, remote, options, observer);
  // Until now the revision led to the snapshot that worked before.
  copy.cache.set_commit(id.revision, remote.commit());
  return copy.cache.snapshot(remote.commit());
}

fs::path use_cached(const CachedCopy& copy, std::string_view model, const Observer& observer) {
  const std::vector<std::string>& lacking =
      copy.gaps.optional.empty() ? copy.gaps.suspected : copy.gaps.optional;
  if (!lacking.empty()) {
    observer.warn(fmt::format("{0}: the cached copy has no {1}; `pestle pull {0}` completes it", model,
                              fmt::join(lacking, ", ")));
  }
  return copy.cache.snapshot(copy.commit.value());
}

fs::path find_hub_model(std::string_view model, const hub::ModelId& id, const FetchOptions& options,
                        const Observer& observer) {
  const fs::path root = hub::cache_root();
  if (root.empty()) {
    fail(
        "{}: no such folder, and there is no cache to download it to; set HF_HOME (or HOME) to a writable "
        "folder",
        model);
  }
  const CachedCopy copy = best_cached_copy(root, id, options);
  if (copy.state() == CachedCopy::State::complete && !options.update)
    return use_cached(copy, model, observer);

  const bool is_usable = copy.state() >= CachedCopy::State::usable;
  if (hub::is_offline()) {
    if (!is_usable) {
      fail("{}: {} {}, and HF_HUB_OFFLINE forbids a download; unset it", model,
           copy.commit ? fmt::format("{} is missing from the cache", copy.gaps.essential.front())
                       : "no such folder, and not in the cache",
           root.string());
    }
    if (options.update) observer.warn(fmt::format("{}: not updated, because HF_HUB_OFFLINE is set", model));
    return use_cached(copy, model, observer);
  }
  try {
    return fetch(copy, id, options, observer);
  } catch (const Error& error) {
    // A model that can run does not stop for a file that it can do without. A failed update is an error.
    if (!is_usable || options.update || error.kind() == Error::Kind::cancelled) throw;
    observer.warn(error.what());
    return use_cached(copy, model, observer);
  }
}

[[noreturn]] void refuse_file(const fs::path& file, ModelParts parts) {
  const bool is_adapter = parts == ModelParts::adapter;
  if (file.extension() == ".gguf") {
    fail("{}: this is a GGUF file; Pestle supports a folder or a Hub model with safetensors weights",
         file.string());
  }
  fail("{}: this is a file; name the {}'s folder instead, the one with {} (perhaps {})", file.string(),
       is_adapter ? "adapter" : "model", is_adapter ? adapter_config_name : "config.json",
       file.has_parent_path() ? file.parent_path().string() : ".");
}

}  // namespace

fs::path find_model_folder(std::string_view model, const FetchOptions& options, const Observer& observer) {
  if (model.empty()) reject_argument("the model's name is empty; give a folder or a Hub id, such as gpt2");
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (options.parts == ModelParts::everything && is_listed(fs::path(model) / adapter_config_name) &&
      !is_listed(fs::path(model) / "config.json")) {
    fail("{}: this is an adapter; name the model that it was trained on, and give this to --lora", model);
  }
  if (fs::is_directory(status)) return model;
  if (fs::exists(status)) refuse_file(model, options.parts);
  if (const std::optional<hub::ModelId> id = hub::parse_model_id(model)) {
    return find_hub_model(model, *id, options, observer);
  }
  fail("{}: {}, and not a Hub id, which has the form owner/name[@revision]", model,
       status.type() == fs::file_type::not_found ? "no such folder" : error.message());
}

}  // namespace pestle
