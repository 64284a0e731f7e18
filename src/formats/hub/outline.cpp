#include "formats/hub/outline.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/gguf/header.hpp"
#include "formats/hub/retries.hpp"
#include "formats/hub/strings.hpp"
#include "formats/safetensors.hpp"

namespace pestle::hub {
namespace {

namespace fs = std::filesystem;

/// Most shards' headers fit, so that one request is enough.
constexpr std::uint64_t usual_header_bytes = 16 << 10;

/// Ends a transfer from a server that ignores the range.
struct HasEnough : std::exception {};

struct FileStart {
  std::string bytes;
  std::uint64_t file_size = 0;
};

FileStart fetch_start(RemoteRepo& remote, const RemoteFile& file, std::uint64_t count,
                      const Observer& observer) {
  return Retries(fmt::format("{}/{}", remote.id(), file.name), observer).run([&] {
    FileStart start;
    const auto on_start = [&](const Extent& extent) {
      if (extent.begin != 0) throw NetworkError("the server sent another range than was asked for");
      if (!file.size && !extent.file_size) fail("{}: the server gave no size for {}", remote.id(), file.name);
      start.file_size = file.size ? *file.size : extent.file_size.value_or(0);
    };
    const auto on_body = [&](std::string_view bytes) {
      start.bytes += bytes;
      if (start.bytes.size() > count) throw HasEnough();
    };
    try {
      remote.get(file.name, {0, count}, on_start, on_body);
    } catch (const HasEnough&) {
      start.bytes.resize(count);
    }
    if (start.bytes.size() < std::min(count, start.file_size)) throw NetworkError("the header was cut off");
    return start;
  });
}

FileStart fetch_safetensors_header(RemoteRepo& remote, const RemoteFile& weights, const Observer& observer) {
  FileStart start = fetch_start(remote, weights, usual_header_bytes, observer);
  const std::uint64_t needed = safetensors_data_offset(start.bytes).value_or(0);
  return needed > start.bytes.size() ? fetch_start(remote, weights, needed, observer) : start;
}

/// It does not say how long it is, and a first shard's holds the vocabulary.
FileStart fetch_gguf_header(RemoteRepo& remote, const RemoteFile& weights, const Observer& observer) {
  for (std::uint64_t count = 16 * usual_header_bytes;; count *= 4) {
    FileStart start = fetch_start(remote, weights, count, observer);
    if (start.bytes.size() < count ||
        gguf::has_whole_header(start.bytes, fmt::format("{}/{}", remote.id(), weights.name)))
      return start;
  }
}

/// A config is made of their values, for which 0 is refused.
void fill_rope_factors(const File& file, const fs::path& path) {
  const gguf::Header header(path);
  for (const gguf::ListedTensor& tensor : header.tensors()) {
    if (!tensor.name.starts_with("rope_") || tensor.bytes.empty() || tensor.bytes.size() > usual_header_bytes)
      continue;
    const std::vector<float> ones(tensor.bytes.size() / sizeof(float), 1);
    ::lseek(file.descriptor(), tensor.bytes.data() - header.file()->bytes().data(), SEEK_SET);
    file.write_all(std::as_bytes(std::span(ones)));
  }
}

void write_stand_in(RemoteRepo& remote, const RemoteFile& weights, const fs::path& path,
                    const Observer& observer) {
  const bool is_gguf = lower_case(path.extension().string()) == ".gguf";
  const FileStart start = (is_gguf ? fetch_gguf_header : fetch_safetensors_header)(remote, weights, observer);
  const File file(path, O_WRONLY | O_CREAT | O_EXCL);
  file.write_all(std::as_bytes(std::span(start.bytes)));
  if (::ftruncate(file.descriptor(), static_cast<off_t>(start.file_size)) != 0)
    fail("{}: cannot write: {}; set TMPDIR to another folder", path.string(), errno_text());
  if (is_gguf) fill_rope_factors(file, path);
}

}  // namespace

void write_outline(const Snapshot& snapshot, RemoteRepo& remote, const fs::path& folder,
                   const Observer& observer) {
  try {
    fs::create_directories(folder);
    const fs::path source = fs::absolute(snapshot.folder());
    for (const fs::directory_entry& entry :
         fs::exists(source) ? fs::recursive_directory_iterator(source) : fs::recursive_directory_iterator()) {
      const fs::path place = folder / entry.path().lexically_relative(source);
      if (entry.is_directory()) fs::create_directory(place);
      if (entry.is_regular_file()) fs::create_symlink(entry.path(), place);
    }
    for (const RemoteFile& weights : snapshot.weights_left_out()) {
      const fs::path place = folder / weights.name;
      fs::create_directories(place.parent_path());
      if (!fs::exists(place)) write_stand_in(remote, weights, place, observer);
    }
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot write: {}; set TMPDIR to another folder", folder.string(), error.code().message());
  }
}

}  // namespace pestle::hub
