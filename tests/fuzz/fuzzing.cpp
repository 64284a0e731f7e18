// libFuzzer's entry. PESTLE_FUZZ_TARGET names the target, and PESTLE_FUZZ_FOLDERS what it may write to.
#include "fuzz/fuzzing.hpp"

#include <cstdlib>
#include <fstream>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"

namespace pestle::fuzz {
namespace {

std::set<std::string, std::less<>> list_files() {
  std::set<std::string, std::less<>> names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folders())) {
    if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(folders()));
  }
  return names;
}

}  // namespace

const std::filesystem::path& folders() {
  static const std::filesystem::path path = environment("PESTLE_FUZZ_FOLDERS");
  return path;
}

void require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "this does not hold: {}\n", what);
  std::abort();
}

void write_file(const std::filesystem::path& file, std::string_view bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

std::string_view take_line(std::string_view& input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(line.size() + 1, input.size()));
  return line;
}

ReplacedFile::ReplacedFile(std::string_view input) {
  static const auto names = list_files();
  const std::string_view name = take_line(input);
  if (!names.contains(name)) fail("no such file");
  folder_ = folders() / name.substr(0, name.find('/'));
  file_ = folders() / name;
  original_ = read_file(file_);
  write_file(file_, input);
}

ReplacedFile::~ReplacedFile() { write_file(file_, original_); }

}  // namespace pestle::fuzz

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace pestle::fuzz;
  static const auto target = std::map<std::string, void (*)(std::string_view)>{
      {"safetensors", safetensors}, {"config", config},       {"cache", cache}, {"picture", picture},
      {"quantized", quantized},     {"tokenizer", tokenizer}, {"text", text},   {"template", chat_template},
      {"schema", schema},           {"request", request},     {"regex", regex}, {"gbnf", gbnf},
      {"gguf", gguf_file}}.at(pestle::environment("PESTLE_FUZZ_TARGET"));
  try {
    target({data, size});
  } catch (const pestle::Error& error) {
    require(*error.what() != '\0', "an error names its cause");
  }
  return 0;
}
