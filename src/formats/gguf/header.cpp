#include "formats/gguf/header.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/integers.hpp"
#include "base/utf8.hpp"
#include "formats/gguf/block_types.hpp"
#include "formats/gguf/magic.hpp"
#include "formats/lfs_pointer.hpp"

namespace pestle::gguf {
namespace {

constexpr std::uint64_t max_keys = 4096;
constexpr std::uint64_t max_tensors = 65536;
constexpr std::uint64_t max_name_bytes = 1024;
constexpr std::uint64_t max_list_items = 1 << 24;
/// Enough for an item for each layer.
constexpr std::uint64_t max_short_items = 1024;

enum ValueType : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, list, u64, i64, f64 };
constexpr std::array<std::uint64_t, 13> value_sizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

class CutOff : public Error {
 public:
  using Error::Error;
};

class ByteReader {
 public:
  ByteReader(std::string_view bytes, std::string origin) : bytes_(bytes), origin_(std::move(origin)) {}

  std::size_t offset() const { return offset_; }
  std::string_view since(std::size_t start) const { return bytes_.substr(start, offset_ - start); }
  [[noreturn]] void reject(std::string_view problem) const { fail("{}: {}", origin_, problem); }

  std::string_view take(std::uint64_t count) {
    if (count > max_header_bytes - offset_)
      reject(fmt::format("the header claims more than its limit of {} bytes, so it is damaged",
                         max_header_bytes));
    if (count > bytes_.size() - offset_) {
      throw CutOff(fmt::format("{}: the GGUF file ends within its header, after {} bytes; download it again",
                               origin_, bytes_.size()));
    }
    offset_ += count;
    return since(offset_ - count);
  }

  template <class T>
  T number() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::uint64_t count(std::uint64_t most, std::string_view what) {
    const auto value = number<std::uint64_t>();
    if (value > most) reject(fmt::format("the header claims {} {}, and the limit is {}", value, what, most));
    return value;
  }

  std::string_view text() { return take(number<std::uint64_t>()); }

  std::string name() {
    const std::string_view found = take(count(max_name_bytes, "bytes for a name"));
    const auto is_control = [](unsigned char byte) { return byte < ' '; };
    if (utf8::find_invalid(found) != std::string_view::npos || std::ranges::any_of(found, is_control))
      reject(fmt::format("the name before byte {} is not text, so the header is damaged", offset_));
    return std::string(found);
  }

 private:
  std::string_view bytes_;
  std::string origin_;
  std::size_t offset_ = 0;
};

StoredValue read_value(ByteReader& reader, const std::string& key) {
  StoredValue value{.type = reader.number<std::uint32_t>(), .count = 1};
  value.is_list = value.type == list;
  if (value.is_list) {
    value.type = reader.number<std::uint32_t>();
    value.count = reader.count(max_list_items, fmt::format("items for \"{}\"", key));
  }
  if (value.type == list)
    reader.reject(fmt::format("\"{}\" is a list of lists, which is not supported", key));
  if (value.type > f64) reader.reject(fmt::format("\"{}\" has the unknown type {}", key, value.type));
  const std::size_t start = reader.offset();
  reader.take(value.count * value_sizes[value.type]);
  for (std::uint64_t i = 0; value.type == string && i < value.count; ++i) reader.text();
  value.bytes = reader.since(start);
  return value;
}

struct Contents {
  std::map<std::string, StoredValue, std::less<>> values;
  std::vector<ListedTensor> tensors;
  std::vector<std::uint64_t> offsets;
};

void read_listed_tensor(ByteReader& reader, Contents& contents) {
  ListedTensor& tensor = contents.tensors.emplace_back(ListedTensor{reader.name()});
  const auto dimensions = reader.number<std::uint32_t>();
  if (dimensions < 1 || dimensions > 4)
    reader.reject(
        fmt::format("tensor \"{}\" claims {} dimensions, and must have 1 to 4", tensor.name, dimensions));
  tensor.shape.resize(dimensions);
  for (std::uint32_t i = dimensions; i-- > 0;)
    tensor.shape[i] = static_cast<std::int64_t>(reader.count(INT32_MAX, "for a side of a tensor"));
  tensor.type = reader.number<std::uint32_t>();
  contents.offsets.push_back(reader.number<std::uint64_t>());
}

Contents read_contents(ByteReader& reader) {
  if (reader.take(magic.size()) != magic)
    reader.reject("this is not a GGUF file: it does not start with \"GGUF\"; download it again");
  const auto version = reader.number<std::uint32_t>();
  if (version != 0 && version % 0x10000 == 0) reader.reject("this GGUF file is for big-endian processors");
  if (version != 2 && version != 3)
    reader.reject(fmt::format("this file has GGUF version {}, and Pestle reads 2 and 3", version));
  const std::uint64_t tensors = reader.count(max_tensors, "tensors");
  Contents contents;
  for (std::uint64_t left = reader.count(max_keys, "keys"); left > 0; --left) {
    const std::string key = reader.name();
    if (!contents.values.emplace(key, read_value(reader, key)).second)
      reader.reject(fmt::format("\"{}\" is given twice", key));
  }
  while (contents.tensors.size() < tensors) read_listed_tensor(reader, contents);
  return contents;
}

Json read_number(ByteReader& reader, std::uint32_t type) {
  switch (type) {
    case i8: return reader.number<std::int8_t>();
    case u16: return reader.number<std::uint16_t>();
    case i16: return reader.number<std::int16_t>();
    case u32: return reader.number<std::uint32_t>();
    case i32: return reader.number<std::int32_t>();
    case f32: return reader.number<float>();
    case u64: return reader.number<std::uint64_t>();
    case i64: return reader.number<std::int64_t>();
    case f64: return reader.number<double>();
    default: return reader.number<std::uint8_t>();
  }
}

/// A float becomes the decimal that config.json most likely had, so that both formats give the same bits.
Json read_setting(ByteReader& reader, std::uint32_t type) {
  Json number = read_number(reader, type);
  if (!number.is_number_float()) return number;
  auto value = number.get<double>();
  // As text it is refused wherever it is read.
  if (!std::isfinite(value)) return fmt::format("{}", value);
  if (type == f32) {
    const std::string shortest = fmt::format("{}", static_cast<float>(value));
    std::from_chars(shortest.data(), shortest.data() + shortest.size(), value);
  }
  return value;
}

Config settings_of(const Contents& contents, const std::string& origin) {
  Json settings = Json::object();
  for (const auto& [key, value] : contents.values) {
    ByteReader reader(value.bytes, origin);
    if (value.type == string) {
      if (!value.is_list && value.bytes.size() <= max_name_bytes) settings[key] = reader.text();
    } else if (!value.is_list) {
      settings[key] =
          value.type == boolean ? Json(reader.number<std::uint8_t>() != 0) : read_setting(reader, value.type);
    } else if (value.count <= max_short_items) {
      Json& items = settings[key] = Json::array();
      while (items.size() < value.count) items.push_back(read_setting(reader, value.type));
    }
  }
  return Config::parse(settings.dump(-1, ' ', false, Json::error_handler_t::replace), origin);
}

std::span<const std::byte> locate(const ListedTensor& tensor, std::uint64_t offset, std::uint64_t start,
                                  const MappedFile& file) {
  const BlockType* type = find_block_type(tensor.type);
  if (type == nullptr) return {};
  const auto reject = [&](std::string_view problem) {
    fail("{}: tensor \"{}\", of type {} and shape {}, {}", file.path().string(), tensor.name, type->name,
         tensor.shape, problem);
  };
  if (std::ranges::count(tensor.shape, 0) > 0) reject("is empty");
  if (tensor.shape.back() % type->weights != 0)
    reject(fmt::format("must have rows of whole blocks of {}", type->weights));
  // Exact for any size that a file can have.
  double bytes = static_cast<double>(type->bytes) / type->weights;
  for (const std::int64_t side : tensor.shape) bytes *= static_cast<double>(side);
  const double end = static_cast<double>(start) + static_cast<double>(offset) + bytes;
  if (end > static_cast<double>(file.bytes().size())) {
    reject(fmt::format(
        "ends at byte {:.0f}, but the file has only {}, so it is cut off or damaged; download it again", end,
        file.bytes().size()));
  }
  return file.bytes().subspan(start + offset, static_cast<std::size_t>(bytes));
}

void require_apart(const std::vector<ListedTensor>& tensors, const ByteReader& reader) {
  std::vector<const ListedTensor*> order;
  for (const ListedTensor& tensor : tensors) {
    if (!tensor.bytes.empty()) order.push_back(&tensor);
  }
  std::ranges::sort(order, {}, [](const ListedTensor* tensor) { return tensor->bytes.data(); });
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (order[i]->bytes.data() > &order[i - 1]->bytes.back()) continue;
    reader.reject(fmt::format(R"(tensors "{}" and "{}" overlap, so the header is damaged)",
                              order[i - 1]->name, order[i]->name));
  }
}

}  // namespace

Header::Header(const std::filesystem::path& path) : file_(std::make_shared<const MappedFile>(path)) {
  const std::string_view whole(reinterpret_cast<const char*>(file_->bytes().data()), file_->bytes().size());
  refuse_lfs_pointer(whole, path.string());
  ByteReader reader(whole, path.string());
  Contents contents = read_contents(reader);
  metadata_ = settings_of(contents, path.string());
  const std::int64_t alignment = metadata_.size("general.alignment", 32);
  if (!std::has_single_bit(static_cast<std::uint64_t>(alignment)))
    metadata_.reject("general.alignment", "must be a power of two");
  const std::int64_t start = round_up(static_cast<std::int64_t>(reader.offset()), alignment);
  for (std::size_t i = 0; i < contents.tensors.size(); ++i) {
    ListedTensor& tensor = contents.tensors[i];
    if (contents.offsets[i] % alignment != 0)
      reader.reject(
          fmt::format("the offset of tensor \"{}\" is not a multiple of {}", tensor.name, alignment));
    tensor.bytes = locate(tensor, contents.offsets[i], start, *file_);
  }
  require_apart(contents.tensors, reader);
  values_ = std::move(contents.values);
  tensors_ = std::move(contents.tensors);
}

const StoredValue* Header::find(std::string_view key, bool is_text) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return nullptr;
  if ((found->second.type == string) != is_text)
    metadata_.reject(key, is_text ? "must be text" : "must be numbers");
  return &found->second;
}

std::vector<std::string> Header::keys_starting_with(std::string_view prefix) const {
  std::vector<std::string> keys;
  for (auto at = values_.lower_bound(prefix); at != values_.end() && at->first.starts_with(prefix); ++at)
    keys.push_back(at->first);
  return keys;
}

std::optional<std::string_view> Header::text(std::string_view key) const {
  const StoredValue* value = find(key, true);
  if (value == nullptr) return std::nullopt;
  if (value->is_list) metadata_.reject(key, "must be one text, and not a list");
  return ByteReader(value->bytes, file_->path().string()).text();
}

std::vector<std::string_view> Header::texts(std::string_view key) const {
  const StoredValue* value = find(key, true);
  if (value == nullptr) return {};
  ByteReader reader(value->bytes, file_->path().string());
  std::vector<std::string_view> items(value->count);
  for (std::string_view& item : items) item = reader.text();
  return items;
}

std::vector<double> Header::numbers(std::string_view key) const {
  const StoredValue* value = find(key, false);
  if (value == nullptr) return {};
  ByteReader reader(value->bytes, file_->path().string());
  std::vector<double> items(value->count);
  for (double& item : items) item = read_number(reader, value->type).get<double>();
  return items;
}

std::string_view Header::bytes(std::string_view key) const {
  const StoredValue* value = find(key, false);
  return value != nullptr ? value->bytes : std::string_view();
}

bool has_whole_header(std::string_view start, const std::string& origin) try {
  ByteReader reader(start, origin);
  read_contents(reader);
  return true;
} catch (const CutOff&) {
  return false;
}

}  // namespace pestle::gguf
