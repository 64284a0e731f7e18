#pragma once

#include <filesystem>

#include "formats/hub/remote_repo.hpp"
#include "pestle/common.hpp"

namespace pestle::hub {

/// Makes `path` hold the whole file, checked and on the disk, going on from what it holds already.
/// After a failure it holds a part that is worth resuming, or is gone.
void download(RemoteRepo& repo, const RemoteFile& file, const std::filesystem::path& path,
              const Observer& observer);

}  // namespace pestle::hub
