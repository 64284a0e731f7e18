// The texts that a reply may be, and the token filter that keeps it to them.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"
#include "text/grammar/budget.hpp"
#include "text/token_filter.hpp"

namespace pestle::text {

class TokenTable;

/// How a JSON value is spelled.
enum class Notation : std::uint8_t {
  json,
  /// With `True`, `False` and `None`. Strings are as in JSON.
  python,
  /// With bare keys, no spaces, and strings as they are between two `<|"|>`, which a special token may write.
  /// Keys may also come sorted, as Gemma's template writes them.
  gemma,
};

/// A set of texts, never an empty one. Immutable and cheap to copy, so any number of threads may share one.
class Grammar {
 public:
  struct Member;
  struct Trigger;
  static constexpr std::uint32_t unbounded = std::numeric_limits<std::uint32_t>::max();

  /// One space or none, then a JSON value that satisfies `schema`, which is the root for its own `$ref`s.
  /// Errors start with `origin`. The schemas of one request should share a `budget`.
  static Grammar json(const Json& schema, std::string_view origin);
  static Grammar json(const Json& schema, std::string_view origin, GrammarBudget& budget,
                      Notation notation = Notation::json);
  /// As `json`, but leaves out each keyword that is malformed or cannot be enforced. Only the budget refuses.
  static Grammar loose_json(const Json& schema, std::string_view origin, GrammarBudget& budget,
                            Notation notation = Notation::json);
  /// The properties of an object that can be written, in the order declared. Nothing if the schema is not one
  /// object whose properties are declared and do not depend on each other.
  static std::optional<std::vector<Member>> members(const Json& schema, std::string_view origin,
                                                    GrammarBudget& budget, bool is_loose,
                                                    std::string_view banned,
                                                    Notation notation = Notation::json);

  /// The plain texts that the Python expression `pattern` matches from end to end.
  static Grammar regex(std::string_view pattern, std::string_view origin, GrammarBudget& budget);
  /// The texts of the rule `root` in a GBNF grammar.
  static Grammar gbnf(std::string_view source, std::string_view origin, GrammarBudget& budget);

  /// Exactly `text`. A special token may write the part of it that it spells.
  static Grammar literal(std::string_view text);
  /// Up to `most` spaces, tabs and line ends.
  static Grammar whitespace(std::uint32_t most);

  static Grammar sequence(const std::vector<Grammar>& parts);
  /// There must be at least one.
  static Grammar choice(const std::vector<Grammar>& options);
  static Grammar optional(const Grammar& part) { return repeat(part, 0, 1); }
  static Grammar repeat(const Grammar& part, std::uint32_t least, std::uint32_t most = unbounded);

  // Free text is any bytes and special tokens. A special token counts as a trigger or an `end` that it
  // spells.

  /// Free text up to and including the first `end`. The reply cannot stop before that.
  static Grammar text_through(std::string_view end);
  /// Free text that holds none of `banned`.
  static Grammar text_without(const std::vector<std::string>& banned);
  /// Free text in which each trigger is followed by its grammar, and then by free text again. Of two that end
  /// together, the longer counts.
  static Grammar text_with(const std::vector<Trigger>& triggers);

  /// Makes a filter for each reply. They share their masks, and so belong to one thread at a time.
  using FilterMaker = std::function<std::unique_ptr<TokenFilter>()>;
  /// A filter allows the end tokens wherever the text is complete, and always allows some token: a vocabulary
  /// that cannot spell the grammar is refused here.
  FilterMaker filters(std::shared_ptr<const TokenTable> tokens) const;
  /// For a reply on its own.
  std::unique_ptr<TokenFilter> filter(std::shared_ptr<const TokenTable> tokens) const;
  /// Throws if that takes more work than a mask may.
  bool contains(std::string_view text) const;

  struct Graph;

 private:
  explicit Grammar(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {}

  std::shared_ptr<const Graph> graph_;
};

struct Grammar::Member {
  std::string name;
  bool is_required = false;
  /// Its value, with no space before it.
  Grammar json;
  /// If the value may be a string: its characters without quotes or escapes, and never with `banned` in them.
  std::optional<Grammar> raw_string;
  /// Whether the value may be other than a string.
  bool may_be_other = false;
};

struct Grammar::Trigger {
  std::string text;
  Grammar then;
};

}  // namespace pestle::text
