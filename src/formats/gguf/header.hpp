// One GGUF file's metadata and list of tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "formats/config.hpp"

namespace pestle::gguf {

inline constexpr std::size_t max_header_bytes = std::size_t{256} << 20;

struct ListedTensor {
  std::string name;
  /// Outermost first, as other formats have it.
  std::vector<std::int64_t> shape;
  std::uint32_t type = 0;
  /// Inside the file, and no other tensor's. Empty if the type is not supported.
  std::span<const std::byte> bytes;
};

/// A metadata value as it is stored. A single one counts as a list of one.
struct StoredValue {
  std::uint32_t type = 0;
  bool is_list = false;
  std::uint64_t count = 0;
  std::string_view bytes;
};

/// Every count, size and offset is checked against the file before anything is allocated for it.
class Header {
 public:
  explicit Header(const std::filesystem::path& path);

  const std::shared_ptr<const MappedFile>& file() const { return file_; }
  const std::vector<ListedTensor>& tensors() const { return tensors_; }
  /// The numbers, and the short strings and lists of numbers. In a list, true and false are 1 and 0.
  const Config& metadata() const { return metadata_; }

  // These read values of any length, and are empty for a key that is absent. The views point into the file.
  std::vector<std::string> keys_starting_with(std::string_view prefix) const;
  std::optional<std::string_view> text(std::string_view key) const;
  std::vector<std::string_view> texts(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  std::string_view bytes(std::string_view key) const;

 private:
  const StoredValue* find(std::string_view key, bool is_text) const;

  std::shared_ptr<const MappedFile> file_;
  std::map<std::string, StoredValue, std::less<>> values_;
  Config metadata_ = Config::empty();
  std::vector<ListedTensor> tensors_;
};

/// Whether the start of a file holds all of its header. Throws if that is not GGUF's.
bool has_whole_header(std::string_view start, const std::string& origin);

}  // namespace pestle::gguf
