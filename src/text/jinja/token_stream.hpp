// What the parsers of expressions and of statements share.
#pragma once

#include <cstddef>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/jinja/lexer.hpp"
#include "text/jinja/syntax.hpp"

namespace pestle::jinja {

/// Keeps `error_offset` at the next token, so that any failure points there.
class TokenStream {
 public:
  TokenStream(std::string_view source, std::size_t& error_offset);

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  /// Whether a name, punctuation or tag with this spelling comes next.
  bool at(std::string_view spelling, std::size_t ahead = 0) const;
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  std::string_view expect_name();

  [[noreturn]] void refuse(std::string_view expected) const;
  [[noreturn]] void refuse_at(std::size_t offset, std::string_view message) const;
  /// Every recursion of a parser holds one of these.
  DepthGuard nest() { return {nesting_, limits::syntax_nesting}; }

  Symbol intern(std::string_view name);
  std::vector<Value> names() const;
  /// Whether a token from `position` up to here is this name.
  bool mentions_since(std::size_t position, std::string_view name) const;
  std::size_t position() const { return position_; }

 private:
  std::size_t& error_offset_;
  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int nesting_ = 0;
  std::unordered_map<std::string_view, Symbol> symbols_;
};

}  // namespace pestle::jinja
