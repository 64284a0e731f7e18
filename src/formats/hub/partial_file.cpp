#include "formats/hub/partial_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <random>
#include <system_error>
#include <utility>
#include <vector>

#include "formats/paths.hpp"

namespace pestle::hub {
namespace {

namespace fs = std::filesystem;

/// A download that is running has written to its file within this time, or has given up.
constexpr std::chrono::minutes longest_silence{15};

std::string partial_prefix(const fs::path& blob) { return blob.filename().string() + ".pestle-"; }

/// Those of downloads that were killed, or that are running now.
std::vector<fs::path> partial_files_of(const fs::path& blob) {
  std::vector<fs::path> files;
  for (const std::string& name : list_folder(blob.parent_path())) {
    if (name.starts_with(partial_prefix(blob))) files.push_back(blob.parent_path() / name);
  }
  return files;
}

std::uint64_t size_or_zero(const fs::path& file) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(file, error);
  return error ? 0 : size;
}

}  // namespace

std::string unique_word() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

PartialFile::PartialFile(fs::path blob)
    : blob_(std::move(blob)),
      path_(blob_.parent_path() / (partial_prefix(blob_) + unique_word() + ".incomplete")),
      left_behind_(blob_.string() + ".incomplete") {
  // Whatever fails here only makes the download longer.
  std::error_code error;
  fs::rename(left_behind_, path_, error);
  const std::vector<fs::path> others = partial_files_of(blob_);
  if (!error || others.empty()) return;
  const fs::path& longest = *std::ranges::max_element(others, {}, size_or_zero);
  if (fs::last_write_time(longest, error) < fs::file_time_type::clock::now() - longest_silence) {
    fs::rename(longest, path_, error);
  } else {
    fs::copy_file(longest, path_, error);
  }
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if (size_or_zero(path_) > 0) fs::rename(path_, left_behind_, ignored);
  fs::remove(path_, ignored);
}

void PartialFile::remove_others() const {
  std::error_code ignored;
  fs::remove(left_behind_, ignored);
  for (const fs::path& file : partial_files_of(blob_)) fs::remove(file, ignored);
}

}  // namespace pestle::hub
