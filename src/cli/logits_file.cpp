#include "cli/logits_file.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstdint>
#include <vector>

namespace pestle::cli {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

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
  output_.file().write_all(std::as_bytes(std::span(&header_bytes, 1)));
  output_.file().write_all(std::as_bytes(std::span(header)));
  output_.file().write_all(std::as_bytes(std::span(wide_ids)));
}

void LogitsFile::add_row(std::span<const float> logits) { output_.file().write_all(std::as_bytes(logits)); }

}  // namespace pestle::cli
