// What a schema's own keywords ask of a value, apart from those that combine schemas.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/grammar.hpp"
#include "text/grammar/language.hpp"
#include "text/grammar/numbers.hpp"

namespace pestle::text {

struct Schema;

/// A value must satisfy all of these. So an empty one allows anything.
using Conjunction = std::vector<const Schema*>;

/// Adds those of `more` that `all` lacks.
void conjoin(Conjunction& all, const Conjunction& more, GrammarBudget& budget);

/// Bits of a set of types.
namespace json_type {
inline constexpr unsigned null = 1;
inline constexpr unsigned boolean = 2;
inline constexpr unsigned integer = 4;
/// The numbers that are not integers.
inline constexpr unsigned fraction = 8;
inline constexpr unsigned string = 16;
inline constexpr unsigned array = 32;
inline constexpr unsigned object = 64;
inline constexpr unsigned number = integer | fraction;
inline constexpr unsigned any = 127;
}  // namespace json_type

struct Scalar {
  unsigned type = json_type::null;
  Number number = 0;
  std::string string;
};

/// By their spellings in JSON, of which each value has one.
using Scalars = std::map<std::string, Scalar>;

/// All the values of null, or of the booleans.
std::optional<Scalars> scalars_of_type(unsigned type);

struct CountRange {
  std::uint32_t least = 0;
  std::uint32_t most = Grammar::unbounded;

  auto operator<=>(const CountRange&) const = default;

  /// What is left of it once so many are `done`.
  CountRange after(std::size_t done) const;
};

struct StringRules {
  CountRange length;
  /// Patterns and formats.
  std::set<std::shared_ptr<const Language>> languages;
  /// Those that gave the languages, for errors.
  std::set<std::string_view> keywords;

  auto operator<=>(const StringRules&) const = default;

  /// The greatest length, with that of the formats in the narrow reading.
  std::uint32_t max_length(Width width) const;
  bool admits(std::string_view text, Width width, GrammarBudget& budget) const;
  bool has_any(Width width, GrammarBudget& budget) const;
  /// All but the greatest length, which is counted while a string is read.
  Automaton automaton(Width width, GrammarBudget& budget) const;
};

struct ArrayRules {
  /// How many of the items must satisfy a schema, as with `contains`.
  struct Tally {
    const Schema* schema = nullptr;
    CountRange count;
    /// Only a tally without a greatest count may leave items out.
    std::size_t first_item = 0;
  };

  CountRange count;
  std::vector<Conjunction> prefix;
  Conjunction rest;
  std::vector<Tally> tallies;
  bool is_unique = false;

  const Conjunction& item(std::size_t index) const { return index < prefix.size() ? prefix[index] : rest; }
};

/// One schema's `properties`, `patternProperties` and `additionalProperties`.
struct PropertyTable {
  std::map<std::string, const Schema*> named;
  std::vector<std::pair<std::shared_ptr<const Language>, const Schema*>> patterned;
  const Schema* others = nullptr;
};

struct ObjectRules {
  CountRange count;
  /// The keys of `properties`, in the order in which they are written.
  std::vector<std::string> order;
  std::set<std::string> declared;
  std::set<std::string> required;
  /// The keys that `dependentRequired` and its like speak of.
  std::set<std::string> mentioned;
  std::vector<std::shared_ptr<const PropertyTable>> tables;
  Conjunction names;
  /// An object must break `required` or a table of each of these.
  std::vector<std::shared_ptr<const ObjectRules>> exclusions;
  /// Whether `properties` or `patternProperties` was given, and whether `additionalProperties` was.
  bool lists_properties = false;
  bool mentions_others = false;

  /// Whoever lists keys, and says nothing of others, wants none.
  bool wants_others() const { return !lists_properties || mentions_others; }
  /// Each once.
  std::vector<const Language*> patterns() const;
  Conjunction property(const std::string& name, Width width, GrammarBudget& budget) const;
  /// For a key that no table names, and that just these patterns match.
  Conjunction other(const std::set<const Language*>& matching) const;

  void declare(const std::string& name);
  /// Declares the keys that are required or mentioned.
  void declare_mentioned();
};

struct Shape {
  unsigned types = json_type::any;
  /// Whether the schema's author gave the types.
  bool states_type = false;
  bool is_nullable = false;
  /// If present, the value is one of these.
  std::optional<Scalars> scalars;
  NumberRules number;
  StringRules string;
  ArrayRules array;
  ObjectRules object;

  /// Adds the demands of `other`.
  void narrow(const Shape& other, Width width, GrammarBudget& budget);
  /// Whoever lists properties and no type means an object.
  unsigned written_types() const;
  bool admits_string(const std::string& text, GrammarBudget& budget) const;
};

}  // namespace pestle::text
