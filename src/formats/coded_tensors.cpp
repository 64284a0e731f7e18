#include "formats/coded_tensors.hpp"

#include <fmt/ranges.h>

#include <utility>
#include <vector>

#include "base/error.hpp"

namespace pestle {
namespace {

constexpr std::string_view codes_ending = ".codes";
constexpr std::string_view transposed_codes_ending = ".transposed_codes";

/// One matrix's tensors, which it takes out of the map.
class CodedParts {
 public:
  CodedParts(TensorMap& tensors, const std::string& codes_name)
      : tensors_(tensors),
        name_(coded_name(codes_name).value_or("")),
        is_transposed_(codes_name.ends_with(transposed_codes_ending)),
        codes_(std::move(tensors.extract(codes_name).mapped())) {}

  void join() {
    const std::vector<std::int64_t>& shape = codes_.shape;
    if (codes_.type_name != "U64" || shape.size() != 3 || codes_.bytes.empty() || !is_code_width(shape[2])) {
      reject(fmt::format("its codes are {} {}, but must be U64 [rows, groups, 3 to 6 or 8 bits]",
                         codes_.type_name, shape));
    }
    const std::vector<std::int64_t> inputs = find("multipliers").shape;
    if (inputs.size() != 1 || ceil_div(inputs[0], group_size) != shape[1])
      reject(
          fmt::format("multipliers of shape {} do not suit {} groups of {}", inputs, shape[1], group_size));
    const auto matrix = std::make_shared<const CodedMatrix>(
        CodedMatrix{.coding = WeightFormat::rotated(static_cast<int>(shape[2])),
                    .rows = shape[0],
                    .columns = {0, inputs[0]},
                    .stored_columns = inputs[0],
                    .codes = codes_.bytes.data(),
                    .scales = take("scales", "BF16", {shape[0], shape[1]}),
                    .multipliers = take("multipliers", "F32", inputs),
                    .means = take("means", "F32", inputs),
                    .is_transposed = is_transposed_});
    StoredTensor whole{.type_name = fmt::format("Q{}", matrix->coding.bits),
                       .type = DType::f32,
                       .shape = {matrix->rows, inputs[0]},
                       .bytes = codes_.bytes,
                       .file = codes_.file,
                       .coded = matrix};
    if (is_transposed_) std::swap(whole.shape[0], whole.shape[1]);
    if (!tensors_.emplace(name_, std::move(whole)).second) reject("it is saved twice");
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail("{}: the quantized tensor \"{}\": {}", codes_.file->path().string(), name_, problem);
  }

  std::string name_of_part(std::string_view part) const { return fmt::format("{}.{}", name_, part); }

  const StoredTensor& find(std::string_view part) const {
    const auto found = tensors_.find(name_of_part(part));
    if (found == tensors_.end() || found->second.file != codes_.file || found->second.coded)
      reject(fmt::format("its {} are missing from this file", part));
    return found->second;
  }

  const std::byte* take(std::string_view part, std::string_view type,
                        const std::vector<std::int64_t>& shape) {
    const StoredTensor tensor = find(part);
    if (tensor.type_name != type || tensor.shape != shape)
      reject(fmt::format("its {} are {} {}, but must be {} {}", part, tensor.type_name, tensor.shape, type,
                         shape));
    tensors_.erase(name_of_part(part));
    return tensor.bytes.data();
  }

  TensorMap& tensors_;
  std::string name_;
  bool is_transposed_;
  StoredTensor codes_;
};

}  // namespace

std::optional<int> bits_named(std::string_view quant) {
  if (quant.size() != 2 || quant[0] != 'q' || !is_code_width(quant[1] - '0')) return std::nullopt;
  return quant[1] - '0';
}

std::optional<int> read_coded_bits(const Config& config) {
  const std::optional<Config> settings = config.find<Config>("quantization_config");
  if (!settings || !settings->says("quant_method", "pestle")) return std::nullopt;
  if (const std::int64_t version = settings->size("version"); version > coded_format_version) {
    settings->reject("version", fmt::format("is {}, but this Pestle reads only up to {}; use a later release",
                                            version, coded_format_version));
  }
  const std::optional<int> bits = bits_named(settings->get<std::string>("quant"));
  if (!bits) settings->reject("quant", "must be q3, q4, q5, q6 or q8");
  return bits;
}

std::string coded_config(std::string_view original, int bits) {
  // The text is kept, since it may hold Python's Infinity. Of a repeated key, the last counts.
  const std::size_t end = original.find_last_not_of(" \t\r\n", original.rfind('}') - 1) + 1;
  const bool names_weights = Config::parse(original, "config.json").has("transformers_weights");
  return fmt::format(
      "{},\n{}  \"quantization_config\": {{\"quant_method\": \"pestle\", \"version\": {}, \"quant\": "
      "\"q{}\"}}\n}}\n",
      original.substr(0, end), names_weights ? "  \"transformers_weights\": null,\n" : "",
      coded_format_version, bits);
}

void add_coded_parts(TensorMap& tensors, const std::string& name, const CodedMatrix& matrix) {
  const auto add = [&](std::string_view ending, const char* type, std::vector<std::int64_t> shape,
                       const std::byte* data, std::int64_t bytes) {
    tensors[name + std::string(ending)] = {
        .type_name = type, .shape = std::move(shape), .bytes = {data, data + bytes}};
  };
  const std::int64_t groups = matrix.groups();
  const std::int64_t inputs = matrix.stored_columns;
  add(matrix.is_transposed ? transposed_codes_ending : codes_ending, "U64",
      {matrix.rows, groups, matrix.coding.bits}, matrix.codes, matrix.rows * matrix.row_bytes());
  add(".scales", "BF16", {matrix.rows, groups}, matrix.scales, 2 * matrix.rows * groups);
  add(".multipliers", "F32", {inputs}, matrix.multipliers, 4 * inputs);
  add(".means", "F32", {inputs}, matrix.means, 4 * inputs);
}

std::optional<std::string_view> coded_name(std::string_view part) {
  for (const std::string_view ending : {codes_ending, transposed_codes_ending}) {
    if (part.ends_with(ending)) return part.substr(0, part.size() - ending.size());
  }
  return std::nullopt;
}

void join_coded_parts(TensorMap& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    if (coded_name(name)) names.push_back(name);
  }
  for (const std::string& name : names) CodedParts(tensors, name).join();
}

}  // namespace pestle
