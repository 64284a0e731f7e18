#include "formats/hub/cached_repo.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <span>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/hub/checksum.hpp"
#include "formats/hub/download.hpp"
#include "formats/hub/listing.hpp"
#include "formats/hub/partial_file.hpp"
#include "formats/hub/retries.hpp"
#include "formats/hub/settings.hpp"
#include "formats/hub/strings.hpp"
#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view repo_folder_prefix = "models--";

std::string folder_name(std::string_view id) {
  std::string name = fmt::format("{}{}", repo_folder_prefix, id);
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return name;
}

[[noreturn]] void fail_to_write(const fs::path& path, std::string_view cause) {
  fail("{}: cannot write to the Hugging Face cache: {}; set HF_HOME to a writable folder", path.string(),
       cause);
}

void make_writable_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to_write(folder, error.message());
  if (::access(folder.c_str(), W_OK) != 0) fail_to_write(folder, errno_text());
}

void move_into_place(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail_to_write(to, errno_text());
}

bool is_still_at(const fs::path& path, const File& file) {
  struct stat named{};
  struct stat opened{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(file.descriptor(), &opened) == 0 &&
         named.st_ino == opened.st_ino;
}

/// Waits for the lock, which lasts until the result is closed or its process dies.
std::unique_ptr<File> lock(const fs::path& path, std::string_view subject, const Observer& observer) {
  constexpr std::chrono::milliseconds interval{50};
  constexpr int silent_tries = 40;
  make_writable_folder(path.parent_path());
  for (int tries = 0;; ++tries) {
    auto file = std::make_unique<File>(path, O_RDWR | O_CREAT | O_NOFOLLOW);
    if (::flock(file->descriptor(), LOCK_EX | LOCK_NB) == 0) {
      // Some versions of Python's filelock delete the file as they release it.
      if (is_still_at(path, *file)) return file;
    } else if (errno != EWOULDBLOCK) {
      return file;  // This file system has no locks; each download has a file of its own.
    }
    if (tries == silent_tries) observer.warn(fmt::format("waiting for another download of {}", subject));
    pause(interval, observer);
  }
}

bool holds(const fs::path& path, const RemoteFile& file, const Observer& observer) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  if (error || size != file.size.value_or(size)) return false;
  return !is_checksum(file.etag) || matches_checksum(path, file.etag, observer);
}

void download_blob(RemoteRepo& remote, const RemoteFile& file, const fs::path& blob,
                   const Observer& observer) {
  make_writable_folder(blob.parent_path());
  const PartialFile partial(blob);
  try {
    download(remote, file, partial.path(), observer);
    move_into_place(partial.path(), blob);
  } catch (const Error& error) {
    // Where locks do not exclude, a download that ended sooner has removed this one's file.
    if (error.kind() == Error::Kind::cancelled || !holds(blob, file, observer)) throw;
  }
  partial.remove_others();
}

void link_to_blob(const fs::path& link, const fs::path& blob) {
  if (is_switched_on("HF_HUB_DISABLE_SYMLINKS")) return move_into_place(blob, link);
  // A reader must never find the name missing.
  const fs::path draft = link.parent_path() / (".link." + unique_word());
  if (::symlink(blob.lexically_relative(link.parent_path()).c_str(), draft.c_str()) == 0)
    return move_into_place(draft, link);
  if (errno != EPERM && errno != EOPNOTSUPP) fail_to_write(link, errno_text());
  // On a file system with no links, such as exFAT, the snapshot holds the content itself.
  move_into_place(blob, link);
}

}  // namespace

std::optional<std::string> repo_of_folder(std::string name) {
  if (!name.starts_with(repo_folder_prefix)) return std::nullopt;
  name.erase(0, repo_folder_prefix.size());
  if (const std::size_t dashes = name.find("--"); dashes != std::string::npos) name.replace(dashes, 2, "/");
  return name;
}

std::optional<std::string> repo_of_snapshot(const fs::path& folder) {
  std::error_code ignored;
  const fs::path snapshots = fs::canonical(folder, ignored).parent_path();
  if (snapshots.filename() != "snapshots") return std::nullopt;
  return repo_of_folder(snapshots.parent_path().filename());
}

CachedRepo::CachedRepo(const fs::path& cache_root, std::string_view id)
    : folder_(cache_root / folder_name(id)), locks_(cache_root / ".locks" / folder_name(id)) {}

std::vector<std::string> CachedRepo::revisions() const { return list_folder(folder_ / "refs"); }

std::optional<std::string> CachedRepo::commit_of(const std::string& revision) const {
  constexpr std::size_t max_ref_bytes = 4096;
  std::string commit = revision;
  if (!is_commit(revision)) {
    const fs::path ref = folder_ / "refs" / revision;
    commit = is_file(ref) ? trim(read_file(ref, max_ref_bytes)) : "";
  }
  return is_commit(commit) && is_folder(snapshot(commit)) ? std::optional(commit) : std::nullopt;
}

void CachedRepo::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_whole(folder_ / "refs" / revision, commit);
}

void CachedRepo::write_whole(const fs::path& path, std::string_view content) const {
  make_writable_folder(path.parent_path());
  const fs::path draft = folder_ / (".draft." + unique_word());
  File(draft, O_WRONLY | O_CREAT | O_EXCL).write_all(std::as_bytes(std::span(content)));
  move_into_place(draft, path);
}

std::optional<std::vector<std::string>> CachedRepo::listing(const std::string& commit) const {
  if (auto names = read_cached_listing(folder_ / "trees" / (commit + ".json"))) return names;
  return read_cached_listing(folder_ / "trees" / (commit + ".names"));
}

void CachedRepo::save_listing(const std::string& commit, const std::vector<std::string>& names) const {
  try {
    write_whole(folder_ / "trees" / (commit + ".names"), format_cached_listing(names));
  } catch (const Error&) {
    return;  // A cache that has every file may be read-only.
  }
}

bool CachedRepo::is_marked_absent(const std::string& commit, std::string_view name) const {
  return is_file(folder_ / ".no_exist" / commit / name);
}

void CachedRepo::mark_absent(const std::string& commit, std::string_view name) const {
  // The mark only saves a request, so a cache that cannot take it is no error.
  const fs::path mark = folder_ / ".no_exist" / commit / name;
  std::error_code ignored;
  fs::create_directories(mark.parent_path(), ignored);
  const int descriptor = ::open(mark.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor >= 0) ::close(descriptor);
}

void CachedRepo::store(RemoteRepo& remote, const RemoteFile& file, const Observer& observer) const {
  const fs::path link = snapshot(remote.commit()) / file.name;
  if (holds(link, file, observer)) return;
  const bool is_damaged = is_file(link);
  const std::unique_ptr<File> held = lock(locks_ / (file.etag + ".lock"), file.name, observer);
  if (!is_damaged && holds(link, file, observer)) return;

  make_writable_folder(link.parent_path());
  const fs::path blob = folder_ / "blobs" / file.etag;
  if (!holds(blob, file, observer)) {
    if (is_damaged) observer.warn(fmt::format("{}: is damaged; downloading it again", link.string()));
    download_blob(remote, file, blob, observer);
  }
  link_to_blob(link, blob);
  ::unlink((folder_ / ".no_exist" / remote.commit() / file.name).c_str());
}

}  // namespace pestle::hub
