// A file is the packed weights, their checksum, and then a trailer of text, padded with zeros: a version, a
// fingerprint of the sources, and their folders. With the trailer last, the weights are page-aligned and any
// truncation is seen.
#include "device/weight_cache.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>
#include <utility>

#include "base/coded_matrix.hpp"
#include "base/error.hpp"
#include "base/low_rank_update.hpp"
#include "device/cache_files.hpp"
#include "formats/gguf/magic.hpp"

namespace pestle::device {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "pestle packed weights 2";
constexpr std::int64_t trailer_bytes = 8192;
constexpr std::string_view finished_ending = ".packed";
constexpr std::string_view draft_ending = ".packing";
constexpr std::size_t digest_length = 32;

std::int64_t cache_file_bytes(std::int64_t weight_bytes) {
  return weight_bytes + digest_length + trailer_bytes;
}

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
                        matrix.format.coding.bits, power_version);
    for (const auto& [view, file, values, name, update, coded] : parts) {
      text += file ? describe(view, *file)
                   : describe(view) + digest({reinterpret_cast<const char*>(values->data()),
                                              values->size() * sizeof(float)});
      if (coded && coded->blocks) text += coded->blocks->version;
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
    if (format.is_rounded()) least = std::min(least, format.coding.bits);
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
    const fs::path folder = fs::canonical(fs::absolute(file->path()).parent_path(), error);
    // GGUF files of many models may share a folder.
    parts_by_folder[gguf::is_gguf(file) ? folder / file->path().filename() : folder] += parts;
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

/// Of a model that is gone, or without a trailer that this version writes.
bool is_useless(const fs::path& file) {
  const std::vector<std::string> folders = read_source_folders(file);
  return folders.empty() ? ::access(file.c_str(), R_OK) == 0 : std::ranges::any_of(folders, is_gone);
}

void remove_useless_files(const fs::path& directory) {
  for (const CacheEntry& entry : list_weight_cache(directory)) {
    std::error_code error;
    if (entry.file.extension() == finished_ending) {
      if (is_useless(entry.file)) fs::remove(entry.file, error);
    } else if (entry.bytes > 0) {  // An empty draft may be about to be locked.
      DraftFile::remove_if_abandoned(entry.file);
    }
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
      fmt::format("{}\n{}\n{}{}", layout, folders, least_bits(sources), sources.front().variant);
  path_ = directory / digest(name).append(finished_ending);
  const std::string description = fmt::format("{} {}", layout_version, describe_sources(sources));
  trailer_ = fmt::format("{}\n{}\n{}", magic, digest(description), folders);
  trailer_.resize(trailer_bytes);
}

std::unique_ptr<CheckedFile> WeightCacheFile::open(ThreadPool& pool, const Observer& observer) const {
  if (!enabled() || ::access(path_.c_str(), R_OK) != 0) return nullptr;
  std::unique_ptr<MappedFile> file;
  try {
    file = std::make_unique<MappedFile>(path_);
  } catch (const Error&) {
    return nullptr;
  }
  file->prefer_huge_pages();
  const bool current =
      std::ssize(file->bytes()) == cache_file_bytes(bytes_) &&
      std::ranges::equal(file->bytes().last(trailer_bytes), std::as_bytes(std::span(trailer_)));
  if (!current) return nullptr;
  auto checked = std::make_unique<CheckedFile>(std::move(file), bytes_);
  if (checked->matches_checksum(pool, observer)) return checked;
  observer.warn(fmt::format("{}: damaged, so the weights are packed again", path_.string()));
  return nullptr;
}

WeightCacheFile::Draft::Draft(const WeightCacheFile& target, ThreadPool& pool)
    : target_(target),
      pool_(pool),
      output_(prepare_draft(target.path_, cache_file_bytes(target.bytes_)), owner_only) {}

void WeightCacheFile::Draft::append(std::span<const std::byte> bytes) {
  checksum_.add(bytes, pool_, {});
  output_.file().write_all(bytes);
}

void WeightCacheFile::Draft::publish() {
  const std::string ending = checksum_.text() + target_.trailer_;
  output_.file().write_all(std::as_bytes(std::span(ending)));
  // A disk that is full may say so only now.
  if (::fdatasync(output_.file().descriptor()) != 0)
    fail("{}: cannot write: {}", target_.path_.string(), errno_text());
  output_.publish(target_.path_);
}

fs::path weight_cache_directory() {
  if (std::string chosen = environment("PESTLE_CACHE"); !chosen.empty()) return chosen;
  const fs::path caches = user_cache_directory();
  return caches.empty() ? caches : caches / "pestle";
}

bool has_room_for_cache(const fs::path& directory, std::int64_t bytes) {
  std::error_code error;
  fs::path existing = fs::absolute(directory, error);
  while (existing.has_relative_path() && !fs::exists(existing, error)) existing = existing.parent_path();
  const std::uint64_t room = fs::space(existing, error).available;
  return !error && ::access(existing.c_str(), W_OK) == 0 && std::cmp_greater(room, 2 * bytes);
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
