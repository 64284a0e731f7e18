// A target may throw `Error` and nothing else, and checks what must hold of an input that it takes.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace pestle::fuzz {

/// This process's own copy of the folders that seeds.py wrote.
const std::filesystem::path& folders();

/// Ends the process, so that the input is kept.
void require(bool holds, std::string_view what);

void write_file(const std::filesystem::path& file, std::string_view bytes);

/// Removes the input's first line, and returns it.
std::string_view take_line(std::string_view& input);

/// The input's first line names one of the files in `folders`, and for a while the rest is that file.
class ReplacedFile {
 public:
  explicit ReplacedFile(std::string_view input);
  ReplacedFile(const ReplacedFile&) = delete;
  ReplacedFile& operator=(const ReplacedFile&) = delete;
  ~ReplacedFile();

  /// The model's folder that has the file.
  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
  std::filesystem::path file_;
  std::string original_;
};

// files.cpp
void safetensors(std::string_view input);
void config(std::string_view input);
void quantized(std::string_view input);
void gguf_file(std::string_view input);
void picture(std::string_view input);
void cache(std::string_view input);
// text.cpp
void tokenizer(std::string_view input);
void text(std::string_view input);
void chat_template(std::string_view input);
void schema(std::string_view input);
void regex(std::string_view input);
void gbnf(std::string_view input);
// request.cpp
void request(std::string_view input);

}  // namespace pestle::fuzz
