// A file is a line with its version, a line of integers for each kind of product, and the word "end".
#include "tune/tuning_file.hpp"

#include <fmt/format.h>

#include <fstream>
#include <sstream>

#include "base/block_type.hpp"
#include "base/error.hpp"
#include "device/cache_files.hpp"

namespace pestle::tune {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view folder_name = "tuning";
constexpr std::string_view ending = ".tuning";
constexpr std::string_view heading = "pestle tuning 1";
constexpr std::size_t max_file_bytes = 1 << 20;

/// Such as "AuthenticAMD-25-17". Virtual machines often hide the brand name, but not these numbers.
std::string processor_name() {
  std::ifstream stream("/proc/cpuinfo");
  std::string name;
  for (std::string line; std::getline(stream, line) && !line.empty();) {
    for (const char* key : {"vendor_id\t", "cpu family\t", "model\t", "CPU implementer\t", "CPU part\t"}) {
      if (!line.starts_with(key)) continue;
      std::ranges::copy_if(line.substr(line.find(':') + 1), std::back_inserter(name),
                           [](unsigned char each) { return std::isalnum(each) != 0; });
      name += '-';
    }
  }
  return name;
}

auto knobs_of(auto& blocking) {
  return std::array{&blocking.rows_in_tile, &blocking.panels_in_tile,   &blocking.rows_in_block,
                    &blocking.block_kib,    &blocking.tasks_per_thread, &blocking.lookahead};
}

/// Pestle's own codes go by their width, and the plain formats count on from here.
constexpr int first_plain_number = 100;

int number_of(const WeightFormat& coding) {
  if (coding.is_fp8()) return first_plain_number - 1;
  return coding.is_plain() ? first_plain_number + static_cast<int>(plain_formats::index_of(coding))
                           : coding.bits;
}

WeightFormat coding_numbered(int number) {
  if (number == number_of(fp8_format)) return fp8_format;
  for (const WeightFormat& coding : plain_formats::all) {
    if (number_of(coding) == number) return coding;
  }
  return number == 0 ? WeightFormat{} : WeightFormat::rotated(number);
}

std::optional<cpu::Tuning> parse(const std::string& text) {
  std::istringstream lines(text);
  std::string line;
  if (!std::getline(lines, line) || line != heading) return std::nullopt;
  cpu::Tuning tuning;
  while (std::getline(lines, line) && line != "end") {
    std::istringstream fields(line);
    cpu::ProductKind kind;
    device::MatrixFormat& format = kind.format;
    int type = 0;
    int coding = 0;
    fields >> kind.model >> type >> coding >> format.outputs >> format.inputs >> format.gated >>
        kind.row_class;
    format.type = static_cast<DType>(type);
    format.coding = coding_numbered(coding);
    blas::Blocking& blocking = tuning[kind];
    for (int* knob : knobs_of(blocking)) fields >> *knob;
    if (!fields || !fields.eof() || !blocking.is_valid()) return std::nullopt;
  }
  return line == "end" && lines.peek() == EOF ? std::optional(tuning) : std::nullopt;
}

}  // namespace

fs::path tuning_file(const fs::path& cache, const cpu::CpuDevice& device) {
  return cache / folder_name /
         fmt::format("{}{}-{}{}", processor_name(), name_of(device.isa()), device.threads(), ending);
}

cpu::Tuning read_tuning(const fs::path& cache, const cpu::CpuDevice& device, const Observer& observer) {
  std::error_code error;
  if (cache.empty() || !fs::exists(cache / folder_name, error)) return {};
  const fs::path file = tuning_file(cache, device);
  if (!fs::exists(file, error)) return {};
  try {
    if (const auto tuning =
            fs::is_regular_file(file, error) ? parse(read_file(file, max_file_bytes)) : std::nullopt)
      return *tuning;
    fail("{}: damaged, or from another version", file.string());
  } catch (const Error& problem) {
    observer.warn(fmt::format("running untuned until `pestle tune` is run again: {}", problem.what()));
    return {};
  }
}

void write_tuning(const fs::path& file, const cpu::Tuning& tuning) {
  std::string text = fmt::format("{}\n", heading);
  for (const auto& [kind, blocking] : tuning) {
    const device::MatrixFormat& format = kind.format;
    text +=
        fmt::format("{} {} {} {} {} {:d} {}", kind.model, static_cast<int>(format.type),
                    number_of(format.coding), format.outputs, format.inputs, format.gated, kind.row_class);
    for (const int* knob : knobs_of(blocking)) text += fmt::format(" {}", *knob);
    text += '\n';
  }
  text += "end\n";
  device::write_cache_file(file, text);
}

std::vector<CacheEntry> list_tuning_files(const fs::path& cache) {
  if (cache.empty()) return {};
  return device::list_cache_files(cache / folder_name, ending, "pestle tune");
}

}  // namespace pestle::tune
