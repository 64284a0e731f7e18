#include "text/tokenizer/token_file.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/lfs_pointer.hpp"
#include "text/tokenizer/field.hpp"

namespace pestle::text {

TokenFile::TokenFile(const std::filesystem::path& path)
    : text_(read_text_file(path, max_tokenizer_file_bytes)) {
  if (text_.empty()) fail("{}: the file is empty; download it again", path.string());
  refuse_lfs_pointer(text_, path.string());
  std::string_view rest = std::string_view(text_).substr(0, text_.find_last_not_of(" \t\r\n") + 1);
  while (!rest.empty()) {
    if (lines_.size() == max_token_id) fail("{}: has more than {} lines", path.string(), max_token_id);
    const std::size_t end =
        std::ranges::find_if(rest, [](char byte) { return byte == '\n' || byte == '\r'; }) - rest.begin();
    const std::string_view line = rest.substr(0, end);
    lines_.push_back(line.substr(0, line.find_last_not_of(" \t") + 1));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
  }
}

}  // namespace pestle::text
