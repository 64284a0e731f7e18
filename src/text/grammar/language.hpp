// The strings that one `pattern` or `format` allows.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/automaton.hpp"
#include "text/grammar/string_formats.hpp"
#include "text/grammar/width.hpp"

namespace pestle::text {

/// Few schemas need the wide reading, so it is worked out when first asked for.
class Language {
 public:
  Language(const std::string& pattern, GrammarBudget& budget);
  Language(const StringFormat& format, GrammarBudget& budget);
  explicit Language(Automaton exact);

  /// Whatever their length.
  const Automaton& strings(Width width, GrammarBudget& budget) const;
  /// Of the narrow reading.
  std::uint32_t max_length() const { return max_length_; }
  bool holds(std::u32string_view text, Width width, GrammarBudget& budget) const;
  /// The strings that are surely not in it.
  const std::shared_ptr<const Language>& outside(GrammarBudget& budget) const;

 private:
  Automaton narrow_;
  /// Without one, both readings are the same.
  std::optional<std::string> wide_pattern_;
  std::uint32_t max_length_ = StringFormat().max_length;
  bool is_format_ = false;
  mutable std::optional<Automaton> wide_;
  mutable std::shared_ptr<const Language> outside_;
};

}  // namespace pestle::text
