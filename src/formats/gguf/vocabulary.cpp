#include "formats/gguf/vocabulary.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace pestle::gguf {

TokenList::TokenList(const Header& own_header)
    : header(own_header),
      texts(header.texts("tokenizer.ggml.tokens")),
      kinds(texts.size(), TokenKind::normal) {
  const std::vector<double> listed = header.numbers("tokenizer.ggml.token_type");
  if (!listed.empty() && listed.size() != texts.size()) {
    header.metadata().reject("tokenizer.ggml.token_type",
                             fmt::format("has {} items for {} tokens", listed.size(), texts.size()));
  }
  for (std::size_t id = 0; id < listed.size(); ++id) {
    if (listed[id] >= 1 && listed[id] <= 6) kinds[id] = static_cast<TokenKind>(static_cast<int>(listed[id]));
  }
}

std::optional<TokenId> TokenList::named(std::string_view name) const {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", name);
  const std::optional<std::int64_t> id = header.metadata().find<std::int64_t>(key);
  // Some converters write -1 for none.
  if (!id || id == -1 || id == UINT32_MAX) return std::nullopt;
  if (*id < 0 || *id >= std::ssize(texts))
    header.metadata().reject(key, fmt::format("is {}, but there are {} tokens", *id, texts.size()));
  return static_cast<TokenId>(*id);
}

std::vector<TokenId> TokenList::end_ids() const {
  static constexpr auto usual = std::to_array<std::string_view>(
      {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|return|>", "<|call|>", "<|endoftext|>",
       "<end_of_turn>", "<eos>", "<turn|>"});
  // In gpt-oss it ends only one message of a reply, such as the thinking.
  const bool ends_at_end = std::ranges::count(texts, "<|return|>") == 0;
  std::vector<TokenId> ids;
  for (const char* name : {"eos", "eot", "eom"}) {
    if (const std::optional<TokenId> id = named(name)) ids.push_back(*id);
  }
  for (TokenId id = 0; id < std::ssize(texts); ++id) {
    if (kinds[id] != TokenKind::control) continue;
    if (std::ranges::count(usual, texts[id]) > 0 || (ends_at_end && texts[id] == "<|end|>"))
      ids.push_back(id);
  }
  return ids;
}

}  // namespace pestle::gguf
