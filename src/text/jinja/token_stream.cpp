#include "text/jinja/token_stream.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace pestle::jinja {

TokenStream::TokenStream(std::string_view source, std::size_t& error_offset)
    : error_offset_(error_offset), tokens_(tokenize(source, error_offset)) {
  error_offset_ = peek().offset;
  // In the order of ReservedSymbol. No template can spell the last.
  for (const std::string_view name : {"loop", "caller", "varargs", "kwargs", "block text"}) intern(name);
}

const Token& TokenStream::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::next() {
  const Token& token = peek();
  ++position_;
  error_offset_ = peek().offset;
  return token;
}

bool TokenStream::at(std::string_view spelling, std::size_t ahead) const {
  return peek(ahead).kind != Token::Kind::text && peek(ahead).spelling == spelling;
}

bool TokenStream::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  next();
  return true;
}

void TokenStream::expect(std::string_view spelling) {
  if (!accept(spelling)) refuse(fmt::format("'{}'", spelling));
}

std::string_view TokenStream::expect_name() {
  if (peek().kind != Token::Kind::name) refuse("a name");
  return next().spelling;
}

void TokenStream::refuse(std::string_view expected) const {
  if (peek().kind == Token::Kind::end) fail("expected {}, found the end of the template", expected);
  fail("expected {}, found '{:.40}'", expected, peek().spelling);
}

void TokenStream::refuse_at(std::size_t offset, std::string_view message) const {
  error_offset_ = offset;
  fail("{}", message);
}

Symbol TokenStream::intern(std::string_view name) {
  return symbols_.try_emplace(name, static_cast<Symbol>(symbols_.size())).first->second;
}

std::vector<Value> TokenStream::names() const {
  std::vector<Value> names(symbols_.size());
  for (const auto& [name, symbol] : symbols_) names[symbol] = Value::string(name);
  return names;
}

bool TokenStream::mentions_since(std::size_t position, std::string_view name) const {
  return std::ranges::any_of(
      std::span(tokens_).subspan(position, position_ - position),
      [&](const Token& token) { return token.kind == Token::Kind::name && token.spelling == name; });
}

}  // namespace pestle::jinja
