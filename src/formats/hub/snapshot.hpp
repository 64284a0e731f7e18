// One commit's files in the cache. A file counts as absent only if the Hub has said so.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"
#include "formats/hub/cached_repo.hpp"
#include "formats/hub/remote_repo.hpp"
#include "formats/model_folder.hpp"

namespace pestle::hub {

/// What follows if a file is not cached, and nobody has asked the Hub whether there is one.
enum class Need : std::uint8_t {
  none,    ///< Nothing, even if there is: this use of the model does not read it.
  rare,    ///< Nothing: few repositories have it.
  useful,  ///< The Hub is asked if it can be. No result is spoiled if it cannot.
  likely,  ///< The same, but then with a warning. Many whole repositories lack it.
  vital,   ///< The Hub must be asked.
};

/// What a snapshot lacks, as far as the cache can tell.
struct Gaps {
  std::vector<std::string> missing;  ///< The repository has these, or nothing runs without them.
  std::vector<std::string> vital;
  std::vector<std::string> likely;
  std::vector<std::string> useful;
};

/// With a remote, it fetches the files that are taken from it. Without one, it notes those that it lacks.
class Snapshot {
 public:
  Snapshot(const CachedRepo& cache, std::string commit);
  Snapshot(const CachedRepo& cache, RemoteRepo& remote, const FetchOptions& options,
           const Observer& observer);

  const std::filesystem::path& folder() const { return folder_; }
  bool can_fetch() const { return remote_ != nullptr; }
  const Gaps& gaps() const { return gaps_; }
  /// The weights that an outline has taken, and that are not cached.
  const std::vector<RemoteFile>& weights_left_out() const { return weights_left_out_; }

  bool is_cached(std::string_view name) const;
  /// Whether the repository is known to have the file.
  bool has(std::string_view name);
  /// Whether it is known either to have it or not to.
  bool is_known(std::string_view name);

  /// These return `has(name)`. `is_read` is asked only where its answer would make a gap, since it may be
  /// slow.
  bool take(std::string_view name, Need need, FunctionRef<bool()> is_read);
  bool take(std::string_view name, Need need);
  bool take_weights(std::string_view name);
  /// For a file that nothing runs without, and that `has` does not find.
  void lack(std::string_view name, std::string_view problem);

  /// None if no list can be had.
  std::vector<std::string> listed_names() const { return listing_.value_or(std::vector<std::string>()); }
  /// Throws if the server failed to give its list.
  std::vector<std::string> all_names() const;

  /// Runs a check that may spare a download.
  void check(FunctionRef<void()> refuse_if_unfit) const;

  /// A cached file that is damaged is for the loader to report, and for an update to replace.
  template <class Result>
  Result unless_damaged(const auto& read) const {
    try {
      return read();
    } catch (const Error&) {
      if (remote_ != nullptr) throw;
      return {};
    }
  }

 private:
  bool is_known_to_exist(std::string_view name) const;
  bool is_known_absent(std::string_view name) const;
  std::optional<RemoteFile> ask_about(std::string_view name);

  const CachedRepo& cache_;
  std::string commit_;
  std::filesystem::path folder_;
  std::optional<std::vector<std::string>> listing_;
  Gaps gaps_;

  RemoteRepo* remote_ = nullptr;
  const Observer* observer_ = nullptr;
  bool distrusts_cache_ = false;
  bool is_outline_ = false;
  std::vector<RemoteFile> weights_left_out_;
};

}  // namespace pestle::hub
