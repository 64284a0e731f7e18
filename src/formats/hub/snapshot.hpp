// Which of a repository's files a model needs, which of them a snapshot lacks, and fetching those.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hub/cached_repo.hpp"
#include "formats/hub/remote_repo.hpp"
#include "formats/model_folder.hpp"

namespace pestle::hub {

/// The files that a repository most likely has, likeliest first.
std::span<const std::string_view> likely_files(ModelParts parts);

/// What a snapshot lacks, as far as the cache can tell.
struct Gaps {
  std::vector<std::string> essential;  ///< Nothing runs without these.
  std::vector<std::string> optional;   ///< The repository has these, though a model need not.
  std::vector<std::string> suspected;  ///< These change replies, and nobody has asked if this model has them.
};

Gaps find_gaps(const CachedRepo& cache, const std::string& commit, const FetchOptions& options);

/// Fetches what the snapshot of the remote's commit lacks. The essential files come last, so that one of them
/// is missing from a snapshot whose download was interrupted.
void fill_snapshot(const CachedRepo& cache, RemoteRepo& remote, const FetchOptions& options,
                   const Observer& observer);

}  // namespace pestle::hub
