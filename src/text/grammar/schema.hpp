// A JSON schema once it is read and checked.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "formats/json.hpp"
#include "text/grammar/shape.hpp"

namespace pestle::text {

struct Schema {
  struct Choice {
    std::vector<const Schema*> branches;
    /// For errors.
    std::string_view keyword = "'anyOf' or 'enum'";
    /// Only one branch may hold.
    bool is_exclusive = false;
  };

  /// As a JSON pointer, for errors.
  std::string path;
  /// Absent if it has no keywords but those below.
  std::optional<Shape> shape;
  /// From `$ref` and `allOf`.
  Conjunction all_of;
  std::vector<Choice> choices;
  /// A value must fail each of these.
  std::vector<Conjunction> nots;
  /// Whether a keyword of a loose schema was left out.
  bool is_partial = false;
};

/// The place to name in an error about `schemas`.
inline std::string path_of(const Conjunction& schemas) {
  return schemas.empty() ? "#" : schemas.back()->path;
}

/// The subschemas that `document` uses, itself first. Refuses what is malformed or cannot be enforced, or
/// if it `is_loose` leaves that out.
std::deque<Schema> read_schemas(const Json& document, bool is_loose, GrammarBudget& budget);

/// Runs `action`, and says in its errors where in the schema they arose.
template <class Action>
auto at_path(std::string_view path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    reject_argument("at {}: {}", path, error.what());
  }
}

}  // namespace pestle::text
