#include "formats/model_folder.hpp"

#include <fmt/ranges.h>

#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "formats/adapter/adapter.hpp"
#include "formats/gguf/magic.hpp"
#include "formats/gguf/model.hpp"
#include "formats/gguf/shards.hpp"
#include "formats/gguf/tower_files.hpp"
#include "formats/hub/cached_copy.hpp"
#include "formats/hub/cached_repo.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/hub/needed_files.hpp"
#include "formats/hub/outline.hpp"
#include "formats/hub/partial_file.hpp"
#include "formats/hub/settings.hpp"
#include "formats/hub/snapshot.hpp"
#include "formats/hub/tagged_files.hpp"
#include "formats/paths.hpp"

namespace pestle {
namespace {

namespace fs = std::filesystem;

using hub::CachedCopy;

/// The first of `revisions` that the Hub has, under any of the model's names.
hub::RemoteRepo open_remote(const hub::ModelId& id, const std::vector<std::string>& revisions,
                            ModelParts parts, const Observer& observer) {
  // Only the list of files tells what a GGUF file is called.
  const auto likely = id.tag.empty() ? hub::likely_files(parts) : std::span<const std::string_view>();
  std::exception_ptr failure;
  for (const std::string& revision : revisions) {
    for (const std::string& name : id.names) {
      try {
        return {name, revision, likely, observer};
      } catch (const hub::NotFound&) {
        if (name == id.names.front()) failure = std::current_exception();
      }
    }
  }
  std::rethrow_exception(failure);
}

ModelOutline whole_folder(const fs::path& folder) { return {folder, folder, nullptr}; }

ModelOutline temporary_outline(const hub::Snapshot& snapshot, hub::RemoteRepo& remote,
                               const Observer& observer) {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error) / ("pestle-" + hub::unique_word());
  if (!error && fs::create_directory(parent, error)) fs::permissions(parent, fs::perms::owner_all, error);
  if (error) fail("cannot make a temporary folder: {}; set TMPDIR to a writable one", error.message());
  ModelOutline outline{parent / remote.id(), snapshot.folder(), {nullptr, [parent](const void*) {
                                                                   std::error_code ignored;
                                                                   fs::remove_all(parent, ignored);
                                                                 }}};
  hub::write_outline(snapshot, remote, outline.folder, observer);
  return outline;
}

/// An unfinished snapshot is completed at its own commit, unless the repository's history has been rewritten.
std::vector<std::string> revisions_to_try(const CachedCopy& copy, const hub::ModelId& id, bool update) {
  if (!copy.commit || update || *copy.commit == id.revision) return {id.revision};
  if (copy.state() == CachedCopy::State::doubtful) return {*copy.commit};
  return {*copy.commit, id.revision};
}

ModelOutline use_cached(const CachedCopy& copy, std::string_view model, const Observer& observer) {
  if (!copy.gaps.likely.empty()) {
    observer.warn(
        fmt::format("{0}: the cached copy has no {1}, and the Hub could not be asked whether the model "
                    "has; `pestle pull {0}` settles it",
                    model, fmt::join(copy.gaps.likely, " or ")));
  }
  return whole_folder(copy.folder());
}

ModelOutline fetch(const CachedCopy& copy, std::string_view model, const hub::ModelId& id,
                   const FetchOptions& options, const Observer& observer) {
  std::optional<hub::RemoteRepo> remote;
  try {
    remote.emplace(open_remote(id, revisions_to_try(copy, id, options.update), options.parts, observer));
  } catch (const Error& error) {
    if (!copy.commit || options.update || error.kind() == Error::Kind::cancelled) throw;
    if (copy.state() == CachedCopy::State::doubtful) return use_cached(copy, model, observer);
    fail("{}: {}; {}", model, copy.describe_gaps(), error.what());
  }
  hub::Snapshot snapshot(copy.cache, *remote, options, observer);
  hub::take_needed_files(snapshot, options);
  // Until now the revision led to the snapshot that worked before.
  copy.cache.set_commit(id.revision, remote->commit());
  return options.outline ? temporary_outline(snapshot, *remote, observer) : whole_folder(snapshot.folder());
}

/// The headers come first, so that a model that cannot run is refused before its weights are fetched.
ModelOutline fetch_gguf(const CachedCopy& copy, const hub::ModelId& id, const FetchOptions& options,
                        const Observer& observer) {
  hub::RemoteRepo remote =
      open_remote(id, revisions_to_try(copy, id, options.update), options.parts, observer);
  hub::Snapshot headers(copy.cache, remote, {.update = options.update, .outline = true}, observer);
  const std::vector<std::string> found = hub::files_tagged(id.tag, headers.all_names());
  if (found.size() != 1) fail("{}: {}", remote.id(), hub::explain_tag(id.tag, headers.all_names()));
  const std::vector<std::string> shards = gguf::shard_names(found[0]);
  for (const std::string& shard : shards) {
    if (!headers.take_weights(shard)) fail("{}: has no {}, which the model needs", remote.id(), shard);
  }
  ModelOutline outline = temporary_outline(headers, remote, observer);
  outline.folder /= found[0];
  outline.home /= found[0];
  // An update may be about to replace a cached file that is damaged.
  if (options.check_model && !(options.update && is_listed(outline.home))) {
    try {
      options.check_model(outline.folder);
      gguf::read_tensors(outline.folder);
    } catch (const Error& error) {
      std::string message = error.what();
      const std::size_t name = message.find(remote.id());
      throw Error(message.erase(0, name == std::string::npos ? 0 : name), error.kind());
    }
  }
  if (options.outline) return outline;
  hub::Snapshot snapshot(copy.cache, remote, options, observer);
  for (const std::string& shard : shards) snapshot.take_weights(shard);
  const std::vector<std::string> towers = gguf::rank_tower_files(found[0], headers.all_names());
  if (!towers.empty() && options.parts == ModelParts::everything && gguf::may_have_tower(outline.home))
    snapshot.take_weights(towers.front());
  copy.cache.set_commit(id.revision, remote.commit());
  return whole_folder(outline.home);
}

ModelOutline find_hub_gguf(std::string_view model, const fs::path& root, const hub::ModelId& id,
                           const FetchOptions& options, const Observer& observer) {
  if (options.parts == ModelParts::adapter) fail("{}: an adapter must be PEFT's, and not a GGUF file", model);
  CachedCopy copy{hub::CachedRepo(root, id.names.front())};
  copy.commit = copy.cache.commit_of(id.revision);
  const std::optional<fs::path> cached = copy.find_gguf(id.tag);
  if (cached && !options.update) return whole_folder(*cached);
  if (!hub::is_offline()) return fetch_gguf(copy, id, options, observer);
  if (!cached) fail("{}: not in the cache {}, and {}", model, root.string(), hub::why_offline());
  observer.warn(fmt::format("{}: not updated, because HF_HUB_OFFLINE is set", model));
  return whole_folder(*cached);
}

ModelOutline find_hub_model(std::string_view model, const hub::ModelId& id, const FetchOptions& options,
                            const Observer& observer) {
  const fs::path root = hub::cache_root();
  if (root.empty()) {
    fail(
        "{}: no such folder, and there is no cache to download it to; set HF_HOME (or HOME) to a writable "
        "folder",
        model);
  }
  if (!id.tag.empty()) return find_hub_gguf(model, root, id, options, observer);
  const CachedCopy copy = hub::best_cached_copy(root, id, options);
  if (copy.state() == CachedCopy::State::complete && !options.update) return whole_folder(copy.folder());
  if (!hub::is_offline()) return fetch(copy, model, id, options, observer);
  if (copy.state() < CachedCopy::State::doubtful) {
    fail("{}: {}, and {}", model,
         copy.commit ? copy.describe_gaps()
                     : fmt::format("no such folder, and not in the cache {}", root.string()),
         hub::why_offline());
  }
  if (options.update) observer.warn(fmt::format("{}: not updated, because HF_HUB_OFFLINE is set", model));
  return use_cached(copy, model, observer);
}

/// The reader says what is wrong with a file that has only the name.
ModelOutline whole_file(const fs::path& file, ModelParts parts) {
  const bool is_adapter = parts == ModelParts::adapter;
  if (is_file(file) && !is_adapter) {
    if (const MappedFile mapped(file); file.extension() == ".gguf" || gguf::is_gguf(&mapped)) {
      gguf::read_first_shard(file);
      return whole_folder(file);
    }
  }
  fail("{}: this is a file; name the {}'s folder instead, the one with {} (perhaps {})", file.string(),
       is_adapter ? "adapter" : "model", is_adapter ? adapter_config_name : "config.json",
       file.has_parent_path() ? file.parent_path().string() : ".");
}

void refuse_folder_of_gguf(const fs::path& folder) {
  if (is_listed(folder / "config.json")) return;
  for (const std::string& name : list_folder(folder)) {
    if (name.ends_with(".gguf") && !name.starts_with('.'))
      fail("{}: this folder has GGUF weights; name that file, as in {}", folder.string(),
           (folder / name).string());
  }
}

ModelOutline locate_model(std::string_view model, const FetchOptions& options, const Observer& observer) {
  if (model.empty()) reject_argument("the model's name is empty; give a folder or a Hub id, such as gpt2");
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (options.parts == ModelParts::everything && !options.update &&
      is_listed(fs::path(model) / adapter_config_name) && !is_listed(fs::path(model) / "config.json")) {
    fail("{}: {}", model, describe_lone_adapter(Config::read(fs::path(model) / adapter_config_name)));
  }
  if (fs::is_directory(status)) {
    if (options.parts == ModelParts::everything && !options.update) refuse_folder_of_gguf(model);
    return whole_folder(model);
  }
  if (fs::exists(status)) return whole_file(model, options.parts);
  if (model.ends_with(".gguf") && model.find(':') == std::string_view::npos) fail("{}: no such file", model);
  if (const std::optional<hub::ModelId> id = hub::parse_model_id(model)) {
    return find_hub_model(model, *id, options, observer);
  }
  fail("{}: {}, and not a Hub id, which has the form owner/name[@revision]", model,
       status.type() == fs::file_type::not_found ? "no such folder" : error.message());
}

}  // namespace

fs::path find_model_folder(std::string_view model, const FetchOptions& options, const Observer& observer) {
  return locate_model(model, options, observer).folder;
}

ModelOutline outline_model(std::string_view model, FetchOptions options, const Observer& observer) {
  options.outline = true;
  return locate_model(model, options, observer);
}

}  // namespace pestle
