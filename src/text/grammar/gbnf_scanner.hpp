// The smallest parts of GBNF: names, strings, classes and counts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "text/grammar/budget.hpp"
#include "text/tokenizer/code_point_set.hpp"

namespace pestle::text {

/// Each part is taken with the white space and comments after it. Errors give the line and the column.
class GbnfScanner {
 public:
  using Counts = std::pair<std::uint32_t, std::uint32_t>;

  GbnfScanner(std::string_view source, GrammarBudget& budget);

  std::size_t offset() const { return offset_; }
  bool has_ended() const { return rest().empty(); }
  bool is_at(std::string_view text) const { return rest().starts_with(text); }
  /// Whether a name and `::=` come next.
  bool is_at_rule() const;

  bool take(std::string_view text);
  /// Empty if there is none.
  std::string_view take_name();
  /// The least and the most repetitions, if a quantifier comes next.
  std::optional<Counts> take_quantifier();
  // These start at a `"`, a `[` and a `<`.
  std::string take_string();
  CodePointSet take_class();
  std::string_view take_token();

  [[noreturn]] void reject(std::size_t offset, std::string_view what) const;

 private:
  std::string_view rest() const { return source_.substr(offset_); }
  void advance(std::size_t bytes);
  /// Within the string or class that starts at `opening`.
  char32_t take_character(std::size_t opening);
  std::optional<std::uint32_t> take_count();

  std::string_view source_;
  std::size_t offset_ = 0;
  GrammarBudget& budget_;
};

}  // namespace pestle::text
