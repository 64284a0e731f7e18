#include "formats/hub/snapshot.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

void add_once(std::vector<std::string>& names, std::string_view name) {
  if (std::ranges::count(names, name) == 0) names.emplace_back(name);
}

}  // namespace

Snapshot::Snapshot(const CachedRepo& cache, std::string commit)
    : cache_(cache),
      commit_(std::move(commit)),
      folder_(cache.snapshot(commit_)),
      listing_(cache.listing(commit_)) {}

Snapshot::Snapshot(const CachedRepo& cache, RemoteRepo& remote, const FetchOptions& options,
                   const Observer& observer)
    : Snapshot(cache, remote.commit()) {
  remote_ = &remote;
  observer_ = &observer;
  distrusts_cache_ = options.update;
  is_outline_ = options.outline;
  if (listing_ && !distrusts_cache_) return;
  listing_ = remote.list();
  if (listing_) cache.save_listing(commit_, *listing_);
}

bool Snapshot::is_cached(std::string_view name) const { return !distrusts_cache_ && is_file(folder_ / name); }

bool Snapshot::is_known_to_exist(std::string_view name) const {
  // A link whose blob has been deleted counts.
  return is_listed(folder_ / name) || (listing_ && std::ranges::count(*listing_, name) > 0);
}

bool Snapshot::is_known_absent(std::string_view name) const {
  return !is_known_to_exist(name) && (listing_ || cache_.is_marked_absent(commit_, name));
}

std::optional<RemoteFile> Snapshot::ask_about(std::string_view name) {
  if (!distrusts_cache_ && !is_known_to_exist(name) && cache_.is_marked_absent(commit_, name))
    return std::nullopt;
  std::optional<RemoteFile> file = remote_->find(std::string(name));
  if (!file) cache_.mark_absent(commit_, name);
  return file;
}

bool Snapshot::has(std::string_view name) {
  return is_cached(name) || (remote_ == nullptr ? is_known_to_exist(name) : ask_about(name).has_value());
}

bool Snapshot::is_known(std::string_view name) {
  return remote_ != nullptr || has(name) || is_known_absent(name);
}

bool Snapshot::take(std::string_view name, Need need, FunctionRef<bool()> is_read) {
  if (is_cached(name)) return true;
  if (remote_ != nullptr) {
    const std::optional<RemoteFile> file = ask_about(name);
    if (file) cache_.store(*remote_, *file, *observer_);
    return file.has_value();
  }
  const bool exists = is_known_to_exist(name);
  if (need == Need::none || (!exists && (need == Need::rare || is_known_absent(name))) || !is_read())
    return exists;
  // Every repository has this file, and only a download of all its files brings it.
  const bool looks_whole = is_file(folder_ / ".gitattributes");
  if (exists) {
    add_once(gaps_.missing, name);
  } else if (need == Need::vital) {
    add_once(looks_whole ? gaps_.likely : gaps_.vital, name);
  } else if (!looks_whole) {
    add_once(need == Need::likely ? gaps_.likely : gaps_.useful, name);
  }
  return exists;
}

bool Snapshot::take(std::string_view name, Need need) {
  return take(name, need, [] { return true; });
}

bool Snapshot::take_weights(std::string_view name) {
  if (!is_outline_ || is_cached(name)) return take(name, Need::vital);
  const std::optional<RemoteFile> file = ask_about(name);
  if (file) weights_left_out_.push_back(*file);
  return file.has_value();
}

void Snapshot::lack(std::string_view name, std::string_view problem) {
  if (remote_ != nullptr) fail("{}: {}", remote_->id(), problem);
  add_once(gaps_.missing, name);
}

std::vector<std::string> Snapshot::all_names() const {
  if (listing_) return *listing_;
  if (remote_ == nullptr) return list_folder(folder_);
  remote_->throw_if_listing_failed();
  return {};
}

void Snapshot::check(FunctionRef<void()> refuse_if_unfit) const {
  if (remote_ != nullptr) refuse_if_unfit();
}

}  // namespace pestle::hub
