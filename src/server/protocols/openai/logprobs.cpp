#include "server/protocols/openai/logprobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/utf8.hpp"
#include "server/protocols/openai/token_starts.hpp"

namespace pestle::server {
namespace {

/// JSON has no infinity, so OpenAI writes this for a token that is all but impossible.
constexpr double least_logprob = -9999;

JsonText logprob_of(float logprob) { return std::isfinite(logprob) ? logprob : least_logprob; }

/// A token that is not whole characters is spelled as OpenAI does, so that no two look alike.
std::string spelling_of(const std::string& bytes) {
  if (utf8::find_invalid(bytes) == std::string::npos) return bytes;
  std::string spelling = "bytes:";
  for (const char byte : bytes) spelling += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return spelling;
}

std::vector<JsonText::Field> chat_entry(TokenId id, float logprob, const Tokenizer& tokenizer) {
  const std::string bytes = tokenizer.token_bytes(id);
  // A special token adds nothing to the reply's text.
  std::vector<std::int32_t> values(tokenizer.is_special(id) ? 0 : bytes.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<unsigned char>(bytes[i]);
  return {{"token", spelling_of(bytes)}, {"logprob", logprob_of(logprob)}, {"bytes", values}};
}

/// The likeliest tokens by their spelling, and the chosen one too.
JsonText likeliest_of(const ScoredToken& token, const Tokenizer& tokenizer) {
  if (!token.logprob) return std::nullopt;
  std::vector<Alternative> alternatives = token.likeliest;
  alternatives.push_back({token.id, *token.logprob});
  std::vector<std::string> keys;
  keys.reserve(alternatives.size());  // The fields point into it.
  std::vector<JsonText::Field> fields;
  for (const auto& [id, logprob] : alternatives) {
    std::string key = spelling_of(tokenizer.token_bytes(id));
    if (std::ranges::find(keys, key) != keys.end()) continue;
    fields.emplace_back(keys.emplace_back(std::move(key)), logprob_of(logprob));
  }
  return JsonText::object(fields);
}

}  // namespace

JsonText chat_logprobs(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer) {
  std::vector<JsonText> content;
  for (const ScoredToken& token : tokens) {
    std::vector<JsonText> likeliest;
    likeliest.reserve(token.likeliest.size());
    for (const auto& [id, logprob] : token.likeliest) {
      likeliest.push_back(JsonText::object(chat_entry(id, logprob, tokenizer)));
    }
    std::vector<JsonText::Field> entry = chat_entry(token.id, token.logprob.value(), tokenizer);
    entry.emplace_back("top_logprobs", JsonText::array(likeliest));
    content.push_back(JsonText::object(entry));
  }
  return JsonText::object({{"content", JsonText::array(content)}, {"refusal", std::nullopt}});
}

CompletionLogprobs::CompletionLogprobs(const Tokenizer& tokenizer, std::span<const TokenId> prompt)
    : tokenizer_(&tokenizer),
      starts_text_(std::ranges::all_of(prompt, [&](TokenId id) { return tokenizer.is_special(id); })) {}

std::string_view CompletionLogprobs::part_in_text(TokenId id, std::string_view bytes) {
  if (tokenizer_->is_special(id)) return {};
  // SentencePiece's decoders strip the space that starts a text.
  const bool is_stripped = std::exchange(starts_text_, false) && bytes.starts_with(' ') &&
                           tokenizer_->decode({&id, 1}) == bytes.substr(1);
  return bytes.substr(is_stripped ? 1 : 0);
}

JsonText CompletionLogprobs::write(const Update& update, std::string_view echo) {
  std::vector<JsonText> tokens;
  std::vector<JsonText> logprobs;
  std::vector<JsonText> likeliest;
  std::vector<JsonText> offsets;
  const auto add = [&](const ScoredToken& token, const std::string& bytes, std::string_view text) {
    tokens.emplace_back(spelling_of(bytes));
    logprobs.push_back(token.logprob ? logprob_of(*token.logprob) : std::nullopt);
    likeliest.push_back(likeliest_of(token, *tokenizer_));
    offsets.emplace_back(pass(text));
  };
  const std::vector<std::size_t> starts = token_starts(echo, update.prompt_tokens, *tokenizer_);
  pass(echo.substr(0, starts.front()));
  for (std::size_t i = 0; i < update.prompt_tokens.size(); ++i) {
    const ScoredToken& token = update.prompt_tokens[i];
    add(token, tokenizer_->token_bytes(token.id), echo.substr(starts[i], starts[i + 1] - starts[i]));
  }
  for (const ScoredToken& token : update.tokens) {
    const std::string bytes = tokenizer_->token_bytes(token.id);
    add(token, bytes, part_in_text(token.id, bytes));
  }
  return JsonText::object({{"tokens", JsonText::array(tokens)},
                           {"token_logprobs", JsonText::array(logprobs)},
                           {"top_logprobs", JsonText::array(likeliest)},
                           {"text_offset", JsonText::array(offsets)}});
}

bool CompletionLogprobs::continues_character(char byte) const {
  if (last_character_.empty() || !utf8::is_continuation(byte)) return false;
  const std::size_t length = std::countl_one(static_cast<unsigned char>(last_character_[0]));
  if (last_character_.size() >= length) return false;
  std::string completed = last_character_ + byte;
  completed.resize(length, '\x80');
  return utf8::find_invalid(completed) == std::string::npos;
}

std::int64_t CompletionLogprobs::pass(std::string_view bytes) {
  const std::int64_t first = characters_ - (!bytes.empty() && continues_character(bytes[0]) ? 1 : 0);
  // Bytes that make no character count as the U+FFFD that they become.
  for (const char byte : bytes) {
    if (!continues_character(byte)) {
      ++characters_;
      last_character_.clear();
    }
    last_character_ += byte;
  }
  return first;
}

}  // namespace pestle::server
