// `schema_walk FILE WALKS` prints random replies that the schema in FILE allows, one to a line, for check.py.
#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "support/random.hpp"
#include "text/grammar/grammar.hpp"
#include "text/grammar/token_table.hpp"

namespace pestle::test {
namespace {

constexpr TokenId end_of_reply = 256;
constexpr std::int64_t max_reply_bytes = 20'000;

std::shared_ptr<const text::TokenTable> byte_table() {
  std::vector<text::TokenTable::Token> tokens(end_of_reply + 1, {"<end>", true});
  for (int byte = 0; byte < end_of_reply; ++byte) tokens[byte] = {std::string(1, static_cast<char>(byte))};
  return std::make_shared<const text::TokenTable>(std::move(tokens), std::array{end_of_reply});
}

/// Mostly ASCII, and the longer the reply, the more often what closes something.
TokenId pick_byte(std::span<const std::uint64_t> mask, std::int64_t length, Random& random) {
  std::vector<TokenId> all;
  std::vector<TokenId> ascii;
  std::vector<TokenId> closing;
  for (TokenId id = 0; id <= end_of_reply; ++id) {
    if ((mask[id / 64] >> id % 64 & 1) == 0) continue;
    all.push_back(id);
    if (id < 0x80) ascii.push_back(id);
    if (id == '"' || id == ']' || id == '}' || id == end_of_reply) closing.push_back(id);
  }
  if (all.empty()) throw std::logic_error("a dead end");
  const bool closes = !closing.empty() && random.between(0, 2000) < 200 + length;
  const std::vector<TokenId>& pool = closes                                        ? closing
                                     : ascii.empty() || random.between(0, 15) == 0 ? all
                                                                                   : ascii;
  return pool[random.between(0, std::ssize(pool) - 1)];
}

std::optional<std::string> walk(text::TokenFilter& filter, Random& random) {
  for (std::string reply; std::ssize(reply) < max_reply_bytes;) {
    const TokenId id = pick_byte(filter.allowed(), std::ssize(reply), random);
    if (id == end_of_reply) return reply;
    filter.accept(id);
    reply += static_cast<char>(id);
  }
  return std::nullopt;
}

void print_walks(const std::string& file, int walks) {
  const auto make_filter = text::Grammar::json(read_json_file(file), "schema").filters(byte_table());
  Random random(1);
  for (int i = 0; i < walks; ++i) {
    if (const auto reply = walk(*make_filter(), random)) fmt::print("{}\n", *reply);
  }
}

}  // namespace
}  // namespace pestle::test

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("usage: schema_walk FILE WALKS");
  pestle::test::print_walks(arguments[1], std::stoi(arguments[2]));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return dynamic_cast<const pestle::Error*>(&error) != nullptr ? 1 : 2;
}
