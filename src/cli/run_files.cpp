#include "cli/run_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/paths.hpp"

namespace pestle::cli {
namespace {

using FileIdentity = std::pair<dev_t, ino_t>;

/// Nothing for a pipe or a device, which loses nothing by being written.
std::optional<FileIdentity> identity_in(const struct stat& status) {
  return S_ISREG(status.st_mode) ? std::optional(FileIdentity(status.st_dev, status.st_ino)) : std::nullopt;
}

std::optional<FileIdentity> identity_of(const std::filesystem::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? identity_in(status) : std::nullopt;
}

std::optional<FileIdentity> identity_of(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 ? identity_in(status) : std::nullopt;
}

/// A tokenizer loads on a thread of its own, and so any thread may call.
class RunFiles {
 public:
  void add_input(std::optional<FileIdentity> file, const std::string& name) {
    const std::scoped_lock lock(mutex_);
    if (!file) return;
    inputs_.emplace(*file, name);
    require_apart(*file);
  }

  void add_output(const std::filesystem::path& destination, const std::string& name) {
    const std::scoped_lock lock(mutex_);
    if (!destinations_.insert(destination).second)
      reject_argument("{}: two outputs would go to this file; give each its own", name);
    if (const std::optional<FileIdentity> file = identity_of(destination)) {
      outputs_.emplace(*file, name);
      require_apart(*file);
    }
  }

  bool replaces_any() {
    const std::scoped_lock lock(mutex_);
    return !outputs_.empty();
  }

 private:
  void require_apart(const FileIdentity& file) const {
    if (!inputs_.contains(file) || !outputs_.contains(file)) return;
    reject_argument("{}: this output would overwrite an input of the same run ({}); choose another name",
                    outputs_.at(file), inputs_.at(file));
  }

  std::mutex mutex_;
  std::map<FileIdentity, std::string> inputs_;
  std::map<FileIdentity, std::string> outputs_;
  std::set<std::filesystem::path> destinations_;
};

RunFiles& run_files() {
  static RunFiles files;
  return files;
}

void note_input(const std::filesystem::path& path) {
  run_files().add_input(identity_of(path), path.string());
  if (path.filename() != "config.json" || !run_files().replaces_any()) return;
  // These belong to the model even where a command does without them.
  for (const std::string& name : list_folder(path.parent_path())) {
    const std::filesystem::path sibling = path.parent_path() / name;
    if (name.starts_with("tokenizer") || name.ends_with("_config.json") || name.ends_with(".jinja") ||
        name.starts_with("vocab.") || name == "merges.txt" || name == "special_tokens_map.json")
      run_files().add_input(identity_of(sibling), sibling.string());
  }
}

}  // namespace

void watch_inputs() {
  run_files().add_input(identity_of(STDIN_FILENO), "standard input");
  watch_reads(note_input);
}

void add_output(const std::filesystem::path& destination, const std::filesystem::path& name) {
  run_files().add_output(destination, name.string());
}

void refuse_if_standard_output(int descriptor, const std::filesystem::path& name) {
  if (const std::optional<FileIdentity> file = identity_of(descriptor);
      file && file == identity_of(STDOUT_FILENO))
    reject_argument("{}: this input is also standard output; send the results to another file",
                    name.string());
}

}  // namespace pestle::cli
