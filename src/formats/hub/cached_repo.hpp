// One repository in the cache, laid out as huggingface_hub does it:
//
//   models--OWNER--NAME/blobs/ETAG              a file's content; ETAG*.incomplete until it has all arrived
//                       snapshots/COMMIT/FILE   a link to its blob
//                       .no_exist/COMMIT/FILE   empty: the commit has no such file
//                       trees/COMMIT.json       the commit's files, if huggingface_hub has listed them
//                       trees/COMMIT.names      the same, if Pestle has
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

/// The repository's id, if `name` is that of a model's folder in such a cache.
std::optional<std::string> repo_of_folder(std::string name);
/// The same, if the folder is a snapshot in such a cache.
std::optional<std::string> repo_of_snapshot(const std::filesystem::path& folder);

class CachedRepo {
 public:
  CachedRepo(const std::filesystem::path& cache_root, std::string_view id);

  /// The branches and tags that have been fetched.
  std::vector<std::string> revisions() const;
  /// The commit that `revision` had when it was last fetched, if there is a snapshot of it.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::optional<std::vector<std::string>> listing(const std::string& commit) const;
  void save_listing(const std::string& commit, const std::vector<std::string>& names) const;

  bool is_marked_absent(const std::string& commit, std::string_view name) const;
  void mark_absent(const std::string& commit, std::string_view name) const;

  /// Puts the file in its commit's snapshot. It is downloaded unless the cache has content that
  /// matches the Hub's checksum.
  void store(RemoteRepo& remote, const RemoteFile& file, const Observer& observer) const;

 private:
  void write_whole(const std::filesystem::path& path, std::string_view content) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace pestle::hub
