#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/utf8.hpp"
#include "fuzz/fuzzing.hpp"
#include "text/chat_request.hpp"
#include "text/grammar/grammar.hpp"
#include "text/grammar/token_table.hpp"
#include "text/jinja/template.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::fuzz {
namespace {

bool is_utf8(std::string_view bytes) { return utf8::find_invalid(bytes) == std::string_view::npos; }

std::string there_and_back(const text::Tokenizer& tokenizer, std::string_view words) {
  const std::vector<TokenId> ids = tokenizer.encode(words, {.add_special_tokens = false});
  std::string decoded = tokenizer.decode(ids, true);
  require(is_utf8(decoded), "decoded text is UTF-8");
  for (const TokenId id : ids) tokenizer.token_bytes(id);
  const text::EncoderInput pair = tokenizer.encode_for_encoder(words, words, 40);
  require(pair.ids.size() <= 40 && pair.types.size() == pair.ids.size(), "a pair is cut to its room");
  return decoded;
}

/// Each byte is a token, and the end is 256.
std::shared_ptr<const text::TokenTable> byte_tokens() {
  std::vector<text::TokenTable::Token> tokens;
  tokens.reserve(257);
  for (int byte = 0; byte < 256; ++byte) tokens.push_back({std::string(1, static_cast<char>(byte))});
  tokens.push_back({"<end>", true});
  return std::make_shared<text::TokenTable>(std::move(tokens), std::array<TokenId, 1>{256});
}

/// Nothing if it does not end soon.
std::optional<std::string> random_reply(const text::Grammar& grammar, std::size_t seed) {
  static const auto tokens = byte_tokens();
  const auto filter = grammar.filter(tokens);
  std::minstd_rand random(seed);
  for (std::string reply; reply.size() < 200;) {
    const std::span<const std::uint64_t> mask = filter->allowed();
    std::vector<TokenId> allowed;
    for (TokenId token = 0; token <= 256; ++token) {
      if (mask.empty() || (mask[token / 64] >> token % 64 & 1) != 0) allowed.push_back(token);
    }
    require(!allowed.empty(), "some token is allowed");
    // Otherwise a string or a text would seldom end.
    const TokenId closing = allowed.back() == 256 ? 256 : '"';
    const bool closes = random() % 4 == 0 && std::ranges::count(allowed, closing) > 0;
    const TokenId token = closes ? closing : allowed[random() % allowed.size()];
    if (token == 256) return reply;
    filter->accept(token);
    reply += static_cast<char>(token);
  }
  return std::nullopt;
}

}  // namespace

void tokenizer(std::string_view input) {
  const ReplacedFile file(input);
  there_and_back(text::Tokenizer::load(file.folder()),
                 "<s> The tide's  1234\r\n\tDvo\u0159a\u0301k \ufb01n \u6f6e \U0001f30a[SEP]");
}

void text(std::string_view input) {
  static const auto tokenizers = [] {
    std::map<std::string, text::Tokenizer, std::less<>> loaded;
    for (const auto& folder : std::filesystem::directory_iterator(folders())) {
      if (exists(folder.path() / "tokenizer.json"))
        loaded.emplace(folder.path().filename(), text::Tokenizer::load(folder));
    }
    return loaded;
  }();
  const auto found = tokenizers.find(take_line(input));
  if (found == tokenizers.end()) return;
  const std::string decoded = there_and_back(found->second, input);
  require(found->first != "llama" || decoded == input, "a byte-level tokenizer loses nothing");
}

void chat_template(std::string_view input) {
  static const std::string body = read_file(folders() / "request.json");
  if (!is_utf8(input)) return;
  const jinja::Output output =
      jinja::render(input, "template", text::chat_variables(body, {{"bos_token", "<s>"}}));
  require(is_utf8(output.text), "a prompt is UTF-8");
  for (const auto& mark : output.marks)
    require(mark.begin <= mark.end && mark.end <= output.text.size(), "a mark is inside the prompt");
}

void schema(std::string_view input) {
  const auto reply = random_reply(text::Grammar::json(parse_json(input, "schema"), "schema"), input.size());
  if (reply) require(Json::accept(*reply), "a whole reply is JSON: " + *reply);
}

void regex(std::string_view input) {
  text::GrammarBudget budget;
  const auto reply = random_reply(text::Grammar::regex(input, "regex", budget), input.size());
  require(!reply || is_utf8(*reply), "a whole reply is UTF-8");
}

void gbnf(std::string_view input) {
  text::GrammarBudget budget;
  const auto reply = random_reply(text::Grammar::gbnf(input, "grammar", budget), input.size());
  // A negated token allows any bytes.
  require(!reply || is_utf8(*reply) || input.find("!<") != std::string_view::npos, "a whole reply is UTF-8");
}

}  // namespace pestle::fuzz
