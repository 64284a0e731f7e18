#include "formats/hub/download.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <span>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/hub/checksum.hpp"
#include "formats/hub/retries.hpp"
#include "formats/hub/strings.hpp"

namespace pestle::hub {
namespace {

/// The Hub's storage refuses to send a larger file in one reply. A mirror may not.
constexpr std::uint64_t max_plain_http_bytes = 50'000'000'000;

class Download {
 public:
  Download(RemoteRepo& repo, const RemoteFile& remote, const std::filesystem::path& path,
           const Observer& observer)
      : repo_(repo),
        remote_(remote),
        path_(path),
        observer_(observer),
        subject_(fmt::format("{}/{}", repo.id(), remote.name)),
        retries_(subject_, observer),
        file_(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW),
        total_(remote.size),
        done_(std::max<off_t>(::lseek(file_.descriptor(), 0, SEEK_END), 0)) {}

  void run() {
    if (total_ && done_ > *total_) start_over();
    // The first mismatch may come from a damaged part that an earlier run left.
    for (int tries = 0; tries < 2; ++tries) {
      retries_.run([&] { receive_the_rest(); });
      if (is_intact()) return finish();
      start_over();
    }
    discard(fmt::format("the download does not match its checksum {}", remote_.etag));
  }

 private:
  void receive_the_rest() {
    if (total_ == done_) return;
    require_room();
    const auto receive = [&] {
      return repo_.get(
          remote_.name, {done_}, [&](const Extent& extent) { start(extent); },
          [&](std::string_view bytes) { append(bytes); });
    };
    while (!receive()) start_over();
    if (total_ && done_ < *total_) throw NetworkError(fmt::format("got only {} of {} bytes", done_, *total_));
  }

  void start(const Extent& extent) {
    if (!total_) total_ = extent.file_size;
    if (extent.begin != done_) {
      // A server that ignores the range sends the whole file.
      start_over();
      if (extent.begin != 0) throw NetworkError("the server sent another range than was asked for");
    }
    report();
  }

  void append(std::string_view bytes) {
    if (total_ && done_ + bytes.size() > *total_) {
      discard(fmt::format("the server sent more than the {} bytes that it announced", *total_));
    }
    try {
      file_.write_all(std::as_bytes(std::span(bytes)));
    } catch (const Error& error) {
      fail("{}: {}; make room and try again, or set HF_HOME to another disk", subject_, error.what());
    }
    done_ += bytes.size();
    if (done_ > furthest_) {
      furthest_ = done_;
      retries_.note_progress();
    }
    report();
  }

  /// The report that ends the task waits for the checksum.
  void report() const {
    if (total_ && done_ < *total_) observer_.report({remote_.name, done_, *total_});
  }

  void require_room() const {
    struct statvfs disk{};
    // Some network file systems report no size at all.
    if (!total_ || ::fstatvfs(file_.descriptor(), &disk) != 0 || disk.f_blocks == 0) return;
    const std::uint64_t free_bytes = std::uint64_t{disk.f_bavail} * disk.f_frsize;
    if (*total_ - done_ <= free_bytes) return;
    fail(
        "{}: not enough disk space: it needs {} more bytes, and {} has {} free; make room, or set HF_HOME to "
        "another disk",
        subject_, *total_ - done_, path_.parent_path().string(), free_bytes);
  }

  bool is_intact() const {
    if (is_checksum(remote_.etag)) return matches_checksum(path_, remote_.etag, observer_);
    observer_.warn(fmt::format("{}: the server gave no checksum, so the download is not verified", subject_));
    return true;
  }

  void finish() const {
    // Otherwise a power cut could leave a file that has its final name and not its content.
    if (::fdatasync(file_.descriptor()) != 0 && errno != EINVAL) fail_to_write();
    observer_.report({remote_.name, done_, done_});
  }

  void start_over() {
    if (::ftruncate(file_.descriptor(), 0) != 0) fail_to_write();
    done_ = 0;
  }

  [[noreturn]] void fail_to_write() const { fail("{}: cannot write: {}", path_.string(), errno_text()); }

  [[noreturn]] void discard(std::string_view problem) const {
    ::unlink(path_.c_str());
    fail("{}: {}; try again, and check any proxy or mirror", subject_, problem);
  }

  RemoteRepo& repo_;
  const RemoteFile& remote_;
  const std::filesystem::path& path_;
  const Observer& observer_;
  std::string subject_;
  Retries retries_;
  File file_;
  std::optional<std::uint64_t> total_;
  std::uint64_t done_;
  std::uint64_t furthest_ = 0;
};

}  // namespace

void download(RemoteRepo& repo, const RemoteFile& file, const std::filesystem::path& path,
              const Observer& observer) {
  try {
    Download(repo, file, path, observer).run();
  } catch (const Error& error) {
    if (file.size <= max_plain_http_bytes || error.kind() == Error::Kind::cancelled) throw;
    fail(
        "{}. The file has {} bytes, and the Hub sends a file of over 50 GB only by its Xet protocol, which "
        "Pestle "
        "lacks. `hf download {} {} --revision {}`, with hf_xet installed, puts it where Pestle will find it",
        error.what(), file.size.value_or(0), repo.id(), file.name, repo.commit());
  }
}

}  // namespace pestle::hub
