#include "text/infill.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "base/error.hpp"

namespace pestle::text {
namespace {

struct InfillMarks {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;  ///< If there is none, the suffix comes first, and the reply continues the prefix.
};

constexpr auto infill_marks = std::to_array<InfillMarks>({
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},     // Qwen, Granite 4, CodeGemma
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},           // StarCoder, Granite 3
    {"<fim-prefix>", "<fim-suffix>", "<fim-middle>"},           // SantaCoder
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},     // DeepSeek
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},  // GLM
    {"▁<PRE>", "▁<SUF>", "▁<MID>"},                             // Code Llama
    {"[PREFIX]", "[SUFFIX]", ""},                               // Codestral
});
constexpr auto file_marks = std::to_array<std::string_view>(
    {"<|file_sep|>", "<file_sep>", "<|file_separator|>", "<|filename|>", "<filename>"});
constexpr auto other_infill_ends =
    std::to_array<std::string_view>({"<|endoftext|>", "<|end_of_text|>", "▁<EOT>", "<|fim_pad|>", "<fim_pad>",
                                     "<|repo_name|>", "<|reponame|>"});

const InfillMarks* find_marks(const Tokenizer& tokenizer) {
  const auto* const found = std::ranges::find_if(infill_marks, [&](const InfillMarks& marks) {
    return tokenizer.find_token(marks.prefix) && tokenizer.find_token(marks.suffix);
  });
  return found == infill_marks.end() ? nullptr : found;
}

const InfillMarks& required_marks(const Tokenizer& tokenizer) {
  const InfillMarks* marks = find_marks(tokenizer);
  if (marks == nullptr)
    reject_argument("the model cannot fill in the middle of a text: its vocabulary has no tokens for that");
  return *marks;
}

}  // namespace

bool can_infill(const Tokenizer& tokenizer) { return find_marks(tokenizer) != nullptr; }

std::vector<TokenId> infill_prompt(const Tokenizer& tokenizer, const Infill& infill, std::size_t max_ids) {
  const InfillMarks& marks = required_marks(tokenizer);
  std::string text;
  std::vector<ByteRange> literal;
  const auto add = [&](std::string_view mark, std::string_view given) {
    text.append(mark).append(given);
    if (!given.empty()) literal.push_back({text.size() - given.size(), text.size()});
  };
  const auto* const own =
      std::ranges::find_if(file_marks, [&](auto mark) { return tokenizer.find_token(mark).has_value(); });
  const std::string_view file_mark = own == file_marks.end() ? "\n\n" : *own;
  for (const auto& [name, content] : infill.other_files) {
    add(file_mark, name);
    add("\n", content);
  }
  if (!infill.other_files.empty()) add(file_mark, "current\n");
  if (marks.middle.empty()) add(marks.suffix, infill.suffix);
  add(marks.prefix, infill.prefix);
  if (!marks.middle.empty()) add(marks.suffix, infill.suffix);
  text += marks.middle;
  // Qwen's marks are not special.
  const auto is_mark = [&](std::string_view token) {
    return token == marks.prefix || token == marks.suffix || token == marks.middle || token == file_mark;
  };
  return tokenizer.encode(text, {.literal = literal, .max_ids = max_ids, .is_markup = is_mark});
}

std::vector<TokenId> infill_ends(const Tokenizer& tokenizer) {
  const InfillMarks& marks = required_marks(tokenizer);
  std::vector<TokenId> ends;
  const auto add = [&](std::span<const std::string_view> tokens) {
    for (const std::string_view token : tokens) {
      if (const std::optional<TokenId> id = tokenizer.find_token(token)) ends.push_back(*id);
    }
  };
  add(std::array{marks.prefix, marks.suffix, marks.middle});
  add(file_marks);
  add(other_infill_ends);
  return ends;
}

}  // namespace pestle::text
