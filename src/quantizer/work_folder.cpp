#include "quantizer/work_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/draft_file.hpp"
#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "formats/coded_tensors.hpp"
#include "formats/paths.hpp"
#include "formats/safetensors.hpp"
#include "formats/safetensors_writer.hpp"
#include "formats/tokenizer_files.hpp"
#include "formats/weight_files.hpp"

namespace pestle::quantizer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view pieces_name = "unfinished-quantization";
constexpr std::string_view templates_name = "additional_chat_templates";

/// Whether a model needs the file, or is published under it.
bool goes_with_model(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>(
      {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
       "vocab.json", "vocab.txt", "merges.txt", "generation_config.json", "preprocessor_config.json",
       "processor_config.json", "chat_template.jinja", "chat_template.json"});
  return std::ranges::count(names, name) + std::ranges::count(sentence_piece_names, name) > 0 ||
         name.starts_with("LICENSE") || name.starts_with("NOTICE");
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("{}: cannot make this folder: {}", folder.string(), error.message());
}

File open_output(const fs::path& output) {
  make_folder(output);
  return {output, O_RDONLY | O_DIRECTORY};
}

/// The file appears whole or not at all, also if the power fails.
void write_whole(const fs::path& draft_path, const fs::path& path, mode_t mode,
                 FunctionRef<void(const File&)> write) {
  ::unlink(draft_path.c_str());
  DraftFile draft(draft_path, mode);
  write(draft.file());
  if (::fdatasync(draft.file().descriptor()) != 0) fail("{}: cannot write: {}", path.string(), errno_text());
  draft.publish(path);
}

/// The copy is as private as the original is.
mode_t mode_like(const TensorMap& tensors, const fs::path& folder) {
  constexpr mode_t others = S_IRGRP | S_IROTH;
  mode_t mode = owner_only | others;
  const auto narrow_to = [&](const fs::path& path) {
    struct stat status{};
    mode &= owner_only | (::stat(path.c_str(), &status) == 0 ? status.st_mode : 0);
  };
  narrow_to(folder);
  for (const auto& [name, tensor] : tensors) {
    if (tensor.file && tensor.file->path().parent_path().filename() != pieces_name)
      narrow_to(tensor.file->path());
  }
  return mode;
}

}  // namespace

std::vector<fs::path> files_beside_weights(const fs::path& folder) {
  std::vector<fs::path> names;
  for (const std::string& name : list_folder(folder)) {
    if (goes_with_model(name) && is_file(folder / name)) names.emplace_back(name);
  }
  for (const std::string& name : list_folder(folder / templates_name)) {
    if (name.ends_with(".jinja")) names.push_back(fs::path(templates_name) / name);
  }
  return names;
}

WorkFolder::WorkFolder(const fs::path& output, std::string_view job)
    : output_(output), pieces_(output / pieces_name), lock_(open_output(output)) {
  if (::flock(lock_.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail("{}: another process is quantizing into this folder", output.string());
  // Whatever is in there may be deleted, so it must be no link, and nobody else's.
  struct stat status{};
  const bool has_pieces =
      ::lstat(pieces_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == ::geteuid();
  if (has_pieces && is_file(pieces_ / "job") && read_file(pieces_ / "job") == job) return;
  if (list_folder(output).size() > (has_pieces ? 1U : 0U))
    reject_argument("{}: this folder is not empty; choose a new one for the output", output.string());
  if (!has_pieces && ::mkdir(pieces_.c_str(), S_IRWXU) != 0)
    fail("{}: cannot write: {}", output.string(), errno_text());
  forget("");
  write_whole(pieces_ / "draft", pieces_ / "job", owner_only,
              [&](const File& file) { file.write_all(std::as_bytes(std::span(job))); });
}

std::optional<TensorMap> WorkFolder::find(std::string_view piece) const {
  if (!is_file(pieces_ / piece)) return std::nullopt;
  return read_safetensors(pieces_ / piece);
}

TensorMap WorkFolder::save(std::string_view piece, const TensorMap& tensors) const {
  write_whole(pieces_ / "draft", pieces_ / piece, owner_only,
              [&](const File& file) { write_safetensors(file, tensors); });
  return read_safetensors(pieces_ / piece);
}

void WorkFolder::forget(std::string_view start) const {
  for (const std::string& name : list_folder(pieces_)) {
    if (name.starts_with(start)) ::unlink((pieces_ / name).c_str());
  }
}

std::uint64_t WorkFolder::publish(const fs::path& original, const TensorMap& tensors, int bits,
                                  const Observer& observer) const {
  const mode_t mode = mode_like(tensors, original);
  const auto write_text = [&](const fs::path& name, const std::string& text) {
    write_whole(pieces_ / "draft", output_ / name, mode,
                [&](const File& file) { file.write_all(std::as_bytes(std::span(text))); });
  };
  write_whole(pieces_ / "draft", output_ / weights_name, mode, [&](const File& file) {
    write_safetensors(file, tensors, observer);
    for (const auto& [name, tensor] : tensors) {
      if (tensor.file) tensor.file->require_unchanged();
    }
  });
  for (const fs::path& name : files_beside_weights(original)) {
    make_folder((output_ / name).parent_path());
    write_text(name, read_file(original / name));
  }
  // Until this is there, the folder is no model.
  write_text("config.json", coded_config(read_json_text(original / "config.json"), bits));
  forget("");
  ::rmdir(pieces_.c_str());
  return MappedFile(output_ / weights_name).bytes().size();
}

}  // namespace pestle::quantizer
