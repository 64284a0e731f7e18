// Which of a repository's files a model needs.
#pragma once

#include <span>
#include <string_view>

#include "formats/hub/snapshot.hpp"
#include "formats/model_folder.hpp"

namespace pestle::hub {

/// The files that a repository most likely has, likeliest first.
std::span<const std::string_view> likely_files(ModelParts parts);

/// Takes each of them. Weights come last, so that a model that cannot run is refused before they are fetched,
/// and so that a snapshot whose download was interrupted never looks whole.
void take_needed_files(Snapshot& snapshot, const FetchOptions& options);

}  // namespace pestle::hub
