#include "formats/safetensors.hpp"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "formats/lfs_pointer.hpp"

namespace pestle {
namespace {

constexpr std::size_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;
constexpr std::size_t max_rank = 64;

struct StoredType {
  std::string_view name;
  int bits;
  std::optional<DType> computed_as;
};

constexpr auto stored_types = std::to_array<StoredType>({
    {"F32", 32, DType::f32},
    {"F16", 16, DType::f16},
    {"BF16", 16, DType::bf16},
    {"F64", 64},
    {"C64", 64},
    {"BOOL", 8},
    {"I8", 8},
    {"I16", 16},
    {"I32", 32},
    {"I64", 64},
    {"U8", 8},
    {"U16", 16},
    {"U32", 32},
    {"U64", 64},
    {"F8_E4M3", 8},
    {"F8_E5M2", 8},
    {"F8_E8M0", 8},
    {"F8_E4M3FNUZ", 8},
    {"F8_E5M2FNUZ", 8},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"F4", 4},
});

/// Names what users most often find under a `.safetensors` name.
void refuse_other_formats(std::string_view content, std::string_view origin) {
  constexpr auto signatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"GGUF", "a GGUF file"},
      {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
      {"\x80\x02\x8a\x0a", "a pickled PyTorch checkpoint"},
      {"<!DOCTYPE", "a web page"},
      {"<!doctype", "a web page"},
      {"<html", "a web page"},
  });
  refuse_lfs_pointer(content, origin);
  for (const auto& [signature, format] : signatures) {
    if (content.starts_with(signature)) fail("{}: this is {}, not a safetensors file", origin, format);
  }
}

std::uint64_t declared_header_bytes(std::string_view content) {
  std::uint64_t length = 0;
  for (std::size_t i = length_bytes; i-- > 0;) length = length << 8 | static_cast<unsigned char>(content[i]);
  return length;
}

std::string_view header_text(std::string_view content, std::string_view origin) {
  if (content.size() < length_bytes) {
    fail("{}: the file is {}: it has {} bytes, and needs at least {}; download it again", origin,
         content.empty() ? "empty" : "truncated", content.size(), length_bytes);
  }
  const std::uint64_t length = declared_header_bytes(content);
  if (length > max_header_bytes || length > content.size() - length_bytes)
    refuse_other_formats(content, origin);
  if (length > max_header_bytes) {
    fail(
        "{}: a header of {} bytes is over the limit of {} bytes (100 MB); the file is damaged or is not "
        "safetensors",
        origin, length, max_header_bytes);
  }
  if (length > content.size() - length_bytes) {
    fail("{}: the file is truncated: it has {} bytes, and its header alone needs {}; download it again",
         origin, content.size(), length_bytes + length);
  }
  return content.substr(length_bytes, length);
}

/// A tensor as the header declares it. Offsets count from the end of the header.
struct Declaration {
  std::string_view name;
  const StoredType* type;
  std::vector<std::int64_t> shape;
  std::uint64_t begin;
  std::uint64_t end;
};

/// Reads one tensor's entry in the header.
class EntryReader {
 public:
  EntryReader(std::string_view origin, std::string_view name, simdjson::dom::element entry)
      : origin_(origin), name_(name) {
    if (entry.get(fields_) != simdjson::SUCCESS) reject("its entry must be an object");
  }

  Declaration read() const {
    const StoredType& type = read_type();
    std::vector<std::int64_t> shape = read_counts("shape");
    const std::vector<std::int64_t> offsets = read_counts("data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1])
      reject("\"data_offsets\" must be [begin, end], in order");
    const std::int64_t needed = byte_count(type, shape);
    if (needed != offsets[1] - offsets[0]) {
      reject(fmt::format("{} of shape [{}] takes {} bytes, but its offsets span {}", type.name,
                         fmt::join(shape, ", "), needed, offsets[1] - offsets[0]));
    }
    return {name_, &type, std::move(shape), static_cast<std::uint64_t>(offsets[0]),
            static_cast<std::uint64_t>(offsets[1])};
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail("{}: tensor \"{}\": {}", origin_, name_, problem);
  }

  simdjson::dom::element field(std::string_view key) const {
    std::optional<simdjson::dom::element> found;
    for (const auto [name, value] : fields_) {
      if (name != key) continue;
      if (found) reject(fmt::format("\"{}\" is repeated", key));
      found = value;
    }
    if (!found) reject(fmt::format("\"{}\" is missing", key));
    return *found;
  }

  const StoredType& read_type() const {
    std::string_view name;
    if (field("dtype").get(name) != simdjson::SUCCESS) reject("\"dtype\" must be a string");
    const auto* type = std::ranges::find(stored_types, name, &StoredType::name);
    if (type == stored_types.end()) reject(fmt::format("unknown dtype \"{}\"", name));
    return *type;
  }

  std::vector<std::int64_t> read_counts(std::string_view key) const {
    simdjson::dom::array list;
    if (field(key).get(list) != simdjson::SUCCESS || list.size() > max_rank) {
      reject(fmt::format("\"{}\" must be a list of at most {} integers", key, max_rank));
    }
    std::vector<std::int64_t> counts;
    for (const simdjson::dom::element item : list) {
      if (item.get(counts.emplace_back()) != simdjson::SUCCESS || counts.back() < 0) {
        reject(fmt::format("\"{}\" must hold integers from 0 to 2^63 - 1", key));
      }
    }
    return counts;
  }

  std::int64_t byte_count(const StoredType& type, const std::vector<std::int64_t>& shape) const {
    // Zeros are left out, so that no product of an empty tensor's extents can overflow later either.
    std::int64_t bits = type.bits;
    for (const std::int64_t extent : shape) {
      if (extent != 0 && __builtin_mul_overflow(bits, extent, &bits)) {
        reject(fmt::format("the size of shape [{}] overflows", fmt::join(shape, ", ")));
      }
    }
    if (std::ranges::find(shape, 0) != shape.end()) return 0;
    if (bits % 8 != 0) reject(fmt::format("its {} values do not fill a whole number of bytes", type.name));
    return bits / 8;
  }

  std::string_view origin_;
  std::string_view name_;
  simdjson::dom::object fields_;
};

void check_metadata(simdjson::dom::element metadata, std::string_view origin) {
  if (metadata.is_null()) return;
  simdjson::dom::object fields;
  if (metadata.get(fields) != simdjson::SUCCESS) fail("{}: \"__metadata__\" must be an object", origin);
  for (const auto [key, value] : fields) {
    if (!value.is_string()) fail("{}: \"__metadata__.{}\" must be a string", origin, key);
  }
}

std::vector<Declaration> read_declarations(simdjson::dom::object header, std::string_view origin) {
  std::vector<Declaration> declarations;
  std::vector<std::string_view> keys;
  for (const auto [key, value] : header) {
    keys.push_back(key);
    if (key == "__metadata__") {
      check_metadata(value, origin);
    } else {
      declarations.push_back(EntryReader(origin, key, value).read());
    }
  }
  std::ranges::sort(keys);
  if (const auto repeated = std::ranges::adjacent_find(keys); repeated != keys.end()) {
    fail("{}: the key \"{}\" is repeated in the header", origin, *repeated);
  }
  return declarations;
}

/// Checks that the tensors lie end to end from offset 0, and returns where the last one ends.
std::uint64_t covered_bytes(std::vector<Declaration>& declarations, std::string_view origin) {
  std::ranges::sort(declarations, {},
                    [](const Declaration& each) { return std::pair(each.begin, each.end); });
  std::uint64_t covered = 0;
  std::string_view previous;
  for (const Declaration& each : declarations) {
    if (each.begin < covered) fail("{}: tensors \"{}\" and \"{}\" overlap", origin, previous, each.name);
    if (each.begin > covered) {
      fail("{}: the offsets leave a hole of {} bytes before tensor \"{}\"", origin, each.begin - covered,
           each.name);
    }
    covered = each.end;
    previous = each.name;
  }
  return covered;
}

}  // namespace

std::optional<std::uint64_t> safetensors_data_offset(std::string_view start) {
  if (start.size() < length_bytes || declared_header_bytes(start) > max_header_bytes) return std::nullopt;
  return length_bytes + declared_header_bytes(start);
}

TensorMap read_safetensors(const std::filesystem::path& path) {
  const std::string origin = path.string();
  const auto file = std::make_shared<const MappedFile>(path);
  const std::string_view content(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
  const std::string_view text = header_text(content, origin);

  simdjson::dom::parser parser;
  simdjson::dom::object header;
  if (const simdjson::error_code error = parser.parse(text.data(), text.size()).get(header)) {
    refuse_other_formats(content, origin);
    fail("{}: the header is not a valid JSON object: {}", origin, simdjson::error_message(error));
  }
  std::vector<Declaration> declarations = read_declarations(header, origin);

  const std::uint64_t data_start = length_bytes + text.size();
  const std::uint64_t expected = data_start + covered_bytes(declarations, origin);
  if (content.size() != expected) {
    fail("{}: the file is {}: it has {} bytes, and its header describes {}; download it again", origin,
         content.size() < expected ? "truncated" : "too long", content.size(), expected);
  }

  TensorMap tensors;
  for (Declaration& each : declarations) {
    tensors[std::string(each.name)] = {
        std::string(each.type->name), each.type->computed_as, std::move(each.shape),
        file->bytes().subspan(data_start + each.begin, each.end - each.begin), file};
  }
  return tensors;
}

}  // namespace pestle
