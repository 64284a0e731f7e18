#include "cli/whole_file.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <random>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "cli/run_files.hpp"
#include "formats/paths.hpp"

namespace pestle::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view partial_ending = ".partial";
constexpr int max_links = 40;

/// A link is written through, not replaced, even if its file does not exist yet.
fs::path follow_links(const fs::path& given) {
  std::error_code error;
  fs::path path = given;
  for (int links = 0; fs::is_symlink(path, error); ++links) {
    if (links == max_links) fail("{}: cannot write: its links form a loop", given.string());
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  const fs::path folder = fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error);
  return error ? path : folder / path.filename();
}

/// Those named `DESTINATION.NUMBER.partial`, whose writers were killed.
void remove_stale_drafts(const fs::path& destination) {
  const std::string start = destination.filename().string() + '.';
  for (const std::string& name : list_folder(destination.parent_path())) {
    const std::size_t number_end = name.find_first_not_of("0123456789", start.size());
    if (name.starts_with(start) && number_end != std::string::npos && number_end > start.size() &&
        std::string_view(name).substr(number_end) == partial_ending)
      DraftFile::remove_if_abandoned(destination.parent_path() / name);
  }
}

/// Nobody can read the new file who could not read the old one.
void copy_permissions(const fs::path& from, const struct stat& old, int to) {
  const bool keeps_group =
      ::fchown(to, old.st_uid, old.st_gid) == 0 || ::fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  if (const ssize_t size = ::getxattr(from.c_str(), access_list, list.data(), list.size()); size > 0) {
    ::fsetxattr(to, access_list, list.data(), size, 0);
  } else {
    ::fremovexattr(to, access_list);  // The folder's default.
  }
  ::fchmod(to, old.st_mode & (S_IRWXU | (keeps_group ? S_IRWXG : 0) | S_IRWXO));
}

}  // namespace

WholeFile::WholeFile(const fs::path& path) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    stream_.emplace(path, O_WRONLY);
    return;
  }
  destination_ = follow_links(path);
  add_output(destination_, path);
  // Renaming would get past a file's write protection.
  if (exists && ::access(path.c_str(), W_OK) != 0) fail("{}: cannot write: {}", path.string(), errno_text());
  remove_stale_drafts(destination_);
  draft_.emplace(fmt::format("{}.{}{}", destination_.string(), std::random_device{}(), partial_ending),
                 exists ? owner_only : 0666);
  if (exists) copy_permissions(destination_, old, draft_->file().descriptor());
}

void WholeFile::finish() {
  if (draft_) draft_->publish(destination_);
}

}  // namespace pestle::cli
