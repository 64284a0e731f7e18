// One repository in the cache, laid out as huggingface_hub does it:
//
//   models--OWNER--NAME/blobs/ETAG              a file's content; ETAG.incomplete while it arrives
//                       snapshots/COMMIT/FILE   a link to its blob
//                       .no_exist/COMMIT/FILE   empty: the commit has no such file
//                       trees/COMMIT.json       the commit's files, if huggingface_hub has listed them
//                       refs/REVISION           the commit of a branch or tag
//   .locks/models--OWNER--NAME/ETAG.lock        held with flock(2) while a blob is written
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hub/remote_repo.hpp"
#include "pestle/common.hpp"

namespace pestle::hub {

class CachedRepo {
 public:
  CachedRepo(const std::filesystem::path& cache_root, std::string_view id);

  /// The commit that `revision` had when it was last fetched, if there is a snapshot of it.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::optional<std::vector<std::string>> listing(const std::string& commit) const;

  bool is_marked_absent(const std::string& commit, std::string_view name) const;
  void mark_absent(const std::string& commit, std::string_view name) const;

  /// Puts the file in its commit's snapshot. It is downloaded unless the cache has its content.
  void store(RemoteRepo& remote, const RemoteFile& file, const Observer& observer) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace pestle::hub
