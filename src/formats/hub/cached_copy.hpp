// What the cache has of a model, as far as it can tell without the network.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/hub/cached_repo.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/hub/snapshot.hpp"
#include "formats/model_folder.hpp"

namespace pestle::hub {

/// A model under one of its names.
struct CachedCopy {
  CachedRepo cache;
  std::optional<std::string> commit;
  Gaps gaps;

  /// A doubtful copy runs if the Hub cannot be asked.
  enum class State : std::uint8_t { absent, partial, doubtful, complete };

  State state() const;
  std::filesystem::path folder() const { return cache.snapshot(commit.value()); }
  /// For a partial copy.
  std::string describe_gaps() const;

  /// The repository's files if they have been listed, or else those that are cached.
  std::vector<std::string> file_names() const;
  /// Nothing unless all its shards are there.
  std::optional<std::filesystem::path> find_gguf(const std::string& tag) const;
};

CachedCopy best_cached_copy(const std::filesystem::path& root, const ModelId& id,
                            const FetchOptions& options);

}  // namespace pestle::hub
