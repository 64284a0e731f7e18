#include "cli/whole_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"

namespace pestle::cli {
namespace {

namespace fs = std::filesystem;

/// A link to a file is written through, not replaced.
fs::path follow_links(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  return error ? path : target;
}

fs::path temporary_for(const fs::path& destination) {
  std::error_code error;
  const fs::file_status status = fs::status(destination, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) return {};
  return fmt::format("{}.{}.partial", destination.string(), ::getpid());
}

}  // namespace

WholeFile::WholeFile(const fs::path& path)
    : destination_(follow_links(path)),
      temporary_(temporary_for(destination_)),
      file_(temporary_.empty() ? destination_ : temporary_, O_WRONLY | O_CREAT | O_TRUNC) {}

WholeFile::~WholeFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void WholeFile::finish() {
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) {
    fail("{}: cannot write: {}", destination_.string(), errno_text());
  }
  temporary_.clear();
}

}  // namespace pestle::cli
