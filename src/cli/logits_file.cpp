#include "cli/logits_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cstdint>
#include <cstdio>
#include <vector>

#include "base/error.hpp"

namespace pestle::cli {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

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

LogitsFile::LogitsFile(const fs::path& path)
    : destination_(follow_links(path)),
      temporary_(temporary_for(destination_)),
      file_(temporary_.empty() ? destination_ : temporary_, O_WRONLY | O_CREAT | O_TRUNC) {}

LogitsFile::~LogitsFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void LogitsFile::begin(std::span<const TokenId> ids, int vocabulary) {
  const std::vector<std::int64_t> wide_ids(ids.begin(), ids.end());
  const std::size_t ids_end = ids.size() * sizeof(std::int64_t);
  const std::size_t logits_end = ids_end + ids.size() * vocabulary * sizeof(float);
  std::string header =
      fmt::format(R"({{"ids":{{"dtype":"I64","shape":[{0}],"data_offsets":[0,{2}]}},)"
                  R"("logits":{{"dtype":"F32","shape":[{0},{1}],"data_offsets":[{2},{3}]}}}})",
                  ids.size(), vocabulary, ids_end, logits_end);
  // Padding aligns the tensors for a reader that maps the file.
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t header_bytes = header.size();
  file_.write_all(std::as_bytes(std::span(&header_bytes, 1)));
  file_.write_all(std::as_bytes(std::span(header)));
  file_.write_all(std::as_bytes(std::span(wide_ids)));
}

void LogitsFile::add_row(std::span<const float> logits) { file_.write_all(std::as_bytes(logits)); }

void LogitsFile::finish() {
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) {
    fail("{}: cannot write: {}", destination_.string(), errno_text());
  }
  temporary_.clear();
}

}  // namespace pestle::cli
