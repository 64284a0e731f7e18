#include "device/cache_files.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <random>

#include "base/draft_file.hpp"
#include "base/error.hpp"

namespace pestle::device {

namespace fs = std::filesystem;

namespace {

/// Folders that exist keep their modes.
void create_private_folders(const fs::path& folder) {
  fs::path part;
  for (const fs::path& name : folder) {
    part /= name;
    std::error_code ignored;
    if (fs::is_directory(part, ignored) || ::mkdir(part.c_str(), S_IRWXU) == 0) continue;
    const std::string cause = errno_text();
    if (!fs::is_directory(part, ignored)) fail("{}: cannot create: {}", folder.string(), cause);
  }
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

void prepare_cache_folder(const fs::path& folder, std::uint64_t file_bytes) {
  create_private_folders(folder);
  // Passing this limit would raise a signal that kills the host program.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < file_bytes)
    fail("{}: {} bytes is over the file size limit", folder.string(), file_bytes);
}

void write_cache_file(const fs::path& file, std::string_view bytes) {
  write_cache_file(file, bytes.size(),
                   [&](const File& draft) { draft.write_all(std::as_bytes(std::span(bytes))); });
}

void write_cache_file(const fs::path& file, std::uint64_t most_bytes, FunctionRef<void(const File&)> write) {
  prepare_cache_folder(file.parent_path(), most_bytes);
  // It keeps the ending, so that a draft which a killed process leaves is listed and cleared.
  const fs::path draft = fs::path(file).replace_extension(
      fmt::format("{:08x}{}", std::random_device{}(), file.extension().string()));
  DraftFile output(draft, owner_only);
  write(output.file());
  output.publish(file);
}

std::vector<CacheEntry> list_cache_files(const fs::path& folder, std::string_view ending,
                                         const std::string& source) {
  std::vector<CacheEntry> entries;
  std::error_code error;
  for (fs::directory_iterator item(folder, error); !error && item != fs::directory_iterator();
       item.increment(error)) {
    std::error_code no_file;
    const std::uint64_t bytes = item->file_size(no_file);
    if (!no_file && item->path().extension() == ending) entries.push_back({item->path(), source, bytes});
  }
  return entries;
}

}  // namespace pestle::device
