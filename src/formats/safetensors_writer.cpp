#include "formats/safetensors_writer.hpp"

#include <fmt/ranges.h>

#include "base/integers.hpp"
#include "formats/json_text.hpp"

namespace pestle {

void write_safetensors(const File& file, const TensorMap& tensors, const Observer& observer) {
  std::string header = "{";
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (header.size() > 1) header += ',';
    append_json(header, name);
    header += fmt::format(R"(:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor.type_name,
                          fmt::join(tensor.shape, ","), offset, offset + tensor.bytes.size());
    offset += tensor.bytes.size();
  }
  header += '}';
  header.resize(round_up(std::ssize(header), 8), ' ');
  const std::uint64_t length = header.size();
  file.write_all(std::as_bytes(std::span(&length, 1)));
  file.write_all(std::as_bytes(std::span(header)));
  for (const auto& [name, tensor] : tensors) {
    observer.throw_if_cancelled();
    file.write_all(tensor.bytes);
    if (tensor.file) tensor.file->release_pages(tensor.bytes);
  }
}

}  // namespace pestle
