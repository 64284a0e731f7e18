#include "formats/gguf/tower_files.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.hpp"
#include "formats/gguf/header.hpp"
#include "formats/gguf/tower.hpp"
#include "formats/hub/strings.hpp"
#include "formats/paths.hpp"

namespace pestle::gguf {
namespace {

constexpr std::string_view tower_mark = "mmproj";
constexpr std::array<std::string_view, 4> tower_types{"q8_0", "f16", "bf16", "f32"};

/// Of the file's own name, in lower case.
std::vector<std::string> words_in_name(const std::filesystem::path& file) {
  std::vector<std::string> words(1);
  for (const char letter : hub::lower_case(file.stem().native())) {
    if (letter == '-' || letter == '.') {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  return words;
}

/// A damaged file counts, so that its fault is reported when a picture comes, and text runs all the same.
bool may_suit(const std::filesystem::path& tower, const Config& model) {
  try {
    return tower_suits(Header(tower).metadata(), model);
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

std::vector<std::string> rank_tower_files(std::string_view model_name, std::vector<std::string> names) {
  std::erase_if(names, [](const std::filesystem::path& name) {
    const std::string own = hub::lower_case(name.filename().native());
    return own.find(tower_mark) == std::string::npos || !own.ends_with(".gguf") || own.starts_with('.');
  });
  const std::vector<std::string> model = words_in_name(model_name);
  const auto has = [](const auto& words, std::string_view word) {
    return std::ranges::count(words, word) > 0;
  };
  const bool is_quantized = !has(model, "f16") && !has(model, "bf16") && !has(model, "f32");
  std::ranges::sort(names, {}, [&](const std::string& name) {
    int foreign_words = 0;
    int shared_words = 0;
    std::size_t type = tower_types.size();
    for (const std::string& word : words_in_name(name)) {
      if (has(tower_types, word)) {
        type = std::ranges::find(tower_types, word) - tower_types.begin();
      } else if (word != tower_mark && word != "model") {
        ++(has(model, word) ? shared_words : foreign_words);
      }
    }
    return std::tuple(foreign_words, -shared_words, type == 0 && !is_quantized, type, name);
  });
  return names;
}

bool may_have_tower(const std::filesystem::path& model) { return takes_tower(Header(model).metadata()); }

std::optional<std::filesystem::path> find_tower_file(const std::filesystem::path& model) {
  std::filesystem::path folder = std::filesystem::absolute(model).parent_path();
  // A Hub repository may have a folder for each type, and the towers at its top.
  const bool is_in_subfolder = folder.parent_path().parent_path().filename() == "snapshots";
  std::vector<std::string> names = rank_tower_files(model.native(), list_folder(folder));
  if (names.empty() && is_in_subfolder) {
    folder = folder.parent_path();
    names = rank_tower_files(model.native(), list_folder(folder));
  }
  if (names.empty()) return std::nullopt;
  const Config metadata = Header(model).metadata();
  if (!takes_tower(metadata)) return std::nullopt;
  const auto found =
      std::ranges::find_if(names, [&](const auto& name) { return may_suit(folder / name, metadata); });
  return found == names.end() ? std::nullopt : std::optional(folder / *found);
}

}  // namespace pestle::gguf
