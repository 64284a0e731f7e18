// A file is the packed weights and then a trailer of text, padded with zeros: a version, a fingerprint of the
// sources, and their folders. With the trailer last, the weights are page-aligned and any truncation is seen.
#include "device/weight_cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>

#include "base/error.hpp"
#include "base/low_rank_update.hpp"
#include "device/cache_files.hpp"

namespace pestle::device {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "pestle packed weights 1";
constexpr std::int64_t trailer_bytes = 8192;
constexpr std::string_view finished_ending = ".packed";
constexpr std::string_view draft_ending = ".packing";
constexpr std::size_t digest_length = 32;

std::string describe(const MatrixView& view) {
  return fmt::format("{} {} {} {} {} ", name_of(view.type), view.rows, view.columns, view.row_stride,
                     view.column_stride);
}

std::string describe(const MatrixView& view, const MappedFile& file) {
  return fmt::format("{}{} {};", describe(view), file.version(), view.data - file.bytes().data());
}

/// Everything that the packed bytes depend on, short of reading the checkpoint.
std::string describe_sources(std::span<const WeightSource> sources) {
  std::string text;
  for (const auto& [matrix, parts, input_power, power_version, shard] : sources) {
    text += fmt::format("{} {} {} {} {}:", matrix.offset, matrix.format.outputs, matrix.format.gated,
                        matrix.format.bits, power_version);
    for (const auto& [view, file, values, name, update] : parts) {
      text += file ? describe(view, *file)
                   : describe(view) + digest({reinterpret_cast<const char*>(values->data()),
                                              values->size() * sizeof(float)});
      if (!update) continue;
      text += fmt::format("+{} {}{}", update->scale, describe(update->left, *update->file),
                          describe(update->right, *update->file));
    }
  }
  return text;
}

/// Tells apart a checkpoint's quantized files and its unquantized one.
int least_bits(std::span<const WeightSource> sources) {
  int least = 32;
  for (const WeightSource& source : sources) {
    const MatrixFormat& format = source.matrix.format;
    if (format.is_rounded()) least = std::min(least, format.bits);
  }
  return least;
}

/// The folders that the weights come from: the model's, which gives most of them, and then any adapter's.
std::vector<std::string> source_folders(std::span<const WeightSource> sources) {
  std::map<const MappedFile*, std::int64_t> parts_by_file;
  for (const WeightSource& source : sources) {
    for (const ir::Constant& part : source.parts) {
      if (part.file) ++parts_by_file[part.file.get()];
      if (part.update) parts_by_file.emplace(part.update->file.get(), 0);
    }
  }
  std::map<std::string, std::int64_t> parts_by_folder;
  for (const auto& [file, parts] : parts_by_file) {
    std::error_code error;
    parts_by_folder[fs::canonical(fs::absolute(file->path()).parent_path(), error)] += parts;
    if (error) return {};
  }
  std::vector<std::string> folders;
  folders.reserve(parts_by_folder.size());
  for (const auto& [folder, parts] : parts_by_folder) folders.push_back(folder);
  std::ranges::stable_sort(folders, std::greater{},
                           [&](const std::string& folder) { return parts_by_folder[folder]; });
  return folders;
}

std::vector<std::string> read_source_folders(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(-trailer_bytes, std::ios::end);
  std::string trailer(trailer_bytes, '\0');
  if (!stream.read(trailer.data(), trailer_bytes) || !trailer.starts_with(magic)) return {};
  std::vector<std::string> folders;
  for (std::size_t at = magic.size() + 1 + digest_length + 1; at < trailer.size() && trailer[at] != '\0';)
    at += folders.emplace_back(&trailer[at]).size() + 1;
  return folders;
}

bool is_gone(const std::string& folder) {
  std::error_code error;
  return !fs::exists(folder, error) && !error;
}

/// A writer holds its draft's lock, so a draft whose lock is free belongs to a process that was killed.
bool is_abandoned_draft(const CacheEntry& entry) {
  if (entry.file.extension() != draft_ending || entry.bytes == 0) return false;
  const int descriptor = ::open(entry.file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool unlocked = ::flock(descriptor, LOCK_EX | LOCK_NB) == 0;
  ::close(descriptor);
  return unlocked;
}

void remove_useless_files(const fs::path& directory) {
  for (const CacheEntry& entry : list_weight_cache(directory)) {
    std::error_code error;
    if (std::ranges::any_of(read_source_folders(entry.file), is_gone) || is_abandoned_draft(entry))
      fs::remove(entry.file, error);
  }
}

fs::path prepare_draft(const fs::path& target, std::uint64_t bytes) {
  const fs::path directory = target.parent_path();
  prepare_cache_folder(directory, bytes);
  remove_useless_files(directory);
  std::error_code error;
  // A disposable file must not take the last of the disk.
  const std::uint64_t needed = bytes + std::min<std::uint64_t>(bytes, 1 << 30);
  if (const std::uint64_t room = fs::space(directory, error).available; room < needed) {
    fail("{}: {} free bytes are needed, and there are {}", directory.string(), needed, room);
  }
  return fs::path(target).replace_extension(fmt::format("{:08x}{}", std::random_device{}(), draft_ending));
}

}  // namespace

WeightCacheFile::WeightCacheFile(const fs::path& directory, std::string_view layout, int layout_version,
                                 std::span<const WeightSource> sources, std::int64_t bytes)
    : bytes_(bytes) {
  const std::string folders = fmt::to_string(fmt::join(source_folders(sources), std::string_view("\0", 1)));
  if (directory.empty() || folders.empty()) return;
  // The name leaves out all versions, so an edited checkpoint or a new layout replaces its old file.
  const std::string name =
      fmt::format("{}\n{}\n{}{}", layout, folders, least_bits(sources), sources.front().shard);
  path_ = directory / digest(name).append(finished_ending);
  const std::string description = fmt::format("{} {}", layout_version, describe_sources(sources));
  trailer_ = fmt::format("{}\n{}\n{}", magic, digest(description), folders);
  trailer_.resize(trailer_bytes);
}

std::unique_ptr<MappedFile> WeightCacheFile::open() const {
  if (!enabled() || ::access(path_.c_str(), R_OK) != 0) return nullptr;
  try {
    auto file = std::make_unique<MappedFile>(path_);
    file->prefer_huge_pages();
    const std::span<const std::byte> bytes = file->bytes();
    const bool current = std::ssize(bytes) == bytes_ + trailer_bytes &&
                         std::ranges::equal(bytes.subspan(bytes_), std::as_bytes(std::span(trailer_)));
    return current ? std::move(file) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

WeightCacheFile::Draft::Draft(const WeightCacheFile& target)
    : target_(target),
      path_(prepare_draft(target.path_, target.bytes_ + trailer_bytes)),
      file_(path_, O_WRONLY | O_CREAT | O_EXCL) {
  ::flock(file_.descriptor(), LOCK_EX);
}

WeightCacheFile::Draft::~Draft() { ::unlink(path_.c_str()); }

void WeightCacheFile::Draft::publish() const {
  append(std::as_bytes(std::span(target_.trailer_)));
  // Without the sync, a power cut could leave a good trailer after lost weights.
  if (::fdatasync(file_.descriptor()) != 0 || ::rename(path_.c_str(), target_.path_.c_str()) != 0) {
    fail("{}: cannot write: {}", target_.path_.string(), errno_text());
  }
}

fs::path weight_cache_directory() {
  if (std::string chosen = environment("PESTLE_CACHE"); !chosen.empty()) return chosen;
  const fs::path caches = user_cache_directory();
  return caches.empty() ? caches : caches / "pestle";
}

std::vector<CacheEntry> list_weight_cache(const fs::path& directory) {
  std::vector<CacheEntry> entries;
  std::error_code error;
  for (fs::directory_iterator item(directory, error); !error && item != fs::directory_iterator();
       item.increment(error)) {
    const fs::path& file = item->path();
    const bool ours = file.filename().string().find_first_not_of("0123456789abcdef") == digest_length &&
                      (file.extension() == finished_ending || file.extension() == draft_ending);
    std::error_code vanished;
    const std::uint64_t bytes = ours ? item->file_size(vanished) : 0;
    if (!ours || vanished) continue;
    const std::vector<std::string> folders = read_source_folders(file);
    entries.push_back({file, folders.empty() ? "" : folders.front(), bytes});
  }
  std::ranges::sort(entries, {}, &CacheEntry::source);
  return entries;
}

}  // namespace pestle::device
