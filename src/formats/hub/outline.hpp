#pragma once

#include <filesystem>

#include "formats/hub/remote_repo.hpp"
#include "formats/hub/snapshot.hpp"
#include "pestle/common.hpp"

namespace pestle::hub {

/// Fills `folder` with links to the snapshot's files, and with stand-ins for the weights that were left out.
/// Each has the real file's header and size, and a hole where its values would be.
void write_outline(const Snapshot& snapshot, RemoteRepo& remote, const std::filesystem::path& folder,
                   const Observer& observer);

}  // namespace pestle::hub
