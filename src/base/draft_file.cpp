#include "base/draft_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"

namespace pestle {
namespace {

constinit SlotList<DraftFile::Name> draft_names;

/// The name is listed first, so that no signal finds a draft that is not.
File create_listed(const std::filesystem::path& path, mode_t mode, SlotList<DraftFile::Name>::Slot& name) {
  name.path[path.native().copy(name.path.data(), name.path.size() - 1)] = '\0';
  name.exists = path.native().size() < name.path.size();
  try {
    return {path, O_WRONLY | O_CREAT | O_EXCL, mode};
  } catch (...) {
    name.exists = false;
    name.is_taken = false;
    throw;
  }
}

}  // namespace

DraftFile::DraftFile(const std::filesystem::path& path, mode_t mode)
    : name_(draft_names.take()), file_(create_listed(path, mode, name_)) {
  // The lock goes with the process, which is how an abandoned draft is known.
  ::flock(file_.descriptor(), LOCK_EX);
}

DraftFile::~DraftFile() {
  if (name_.exists) ::unlink(name_.path.data());
  name_.exists = false;
  name_.is_taken = false;
}

void DraftFile::publish(const std::filesystem::path& destination) {
  if (std::rename(name_.path.data(), destination.c_str()) != 0)
    fail("{}: cannot write: {}", destination.string(), errno_text());
  name_.exists = false;
}

void DraftFile::remove_if_abandoned(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return;
  if (::flock(descriptor, LOCK_SH | LOCK_NB) == 0) ::unlink(path.c_str());
  ::close(descriptor);
}

void DraftFile::remove_all() {
  for (const auto* name = draft_names.first(); name != nullptr; name = name->next) {
    if (name->exists) ::unlink(name->path.data());
  }
}

}  // namespace pestle
