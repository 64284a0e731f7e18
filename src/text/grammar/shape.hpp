// What a schema's own keywords ask of a value, apart from those that combine schemas.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "text/grammar/grammar.hpp"
#include "text/grammar/numbers.hpp"

namespace pestle::text {

struct Schema;

/// A value must satisfy all of these. So an empty one allows anything.
using Conjunction = std::vector<const Schema*>;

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

struct CountRange {
  std::uint32_t least = 0;
  std::uint32_t most = Grammar::unbounded;

  auto operator<=>(const CountRange&) const = default;
};

struct StringRules {
  CountRange length;
  /// Patterns and formats.
  std::set<std::shared_ptr<const Automaton>> languages;
  /// Those that gave the languages, for errors.
  std::set<std::string_view> keywords;

  auto operator<=>(const StringRules&) const = default;

  bool admits(std::string_view text, GrammarBudget& budget) const;
  /// All but `length.most`, which is counted while a string is read.
  Automaton automaton(GrammarBudget& budget) const;
};

struct ArrayRules {
  CountRange count;
  std::vector<Conjunction> prefix;
  Conjunction rest;

  const Conjunction& item(std::size_t index) const { return index < prefix.size() ? prefix[index] : rest; }
};

struct ObjectRules {
  CountRange count;
  /// The keys of `properties`, in the order in which they are written.
  std::vector<std::string> order;
  std::map<std::string, Conjunction> properties;
  std::set<std::string> required;
  Conjunction others;
  Conjunction names;
  /// Whether `properties` and `additionalProperties` were given. The first alone means that no others are
  /// wanted.
  bool lists_properties = false;
  bool mentions_others = false;

  const Conjunction& property(const std::string& name) const;
  /// Lists `name`, if it is not listed, with what any other property must satisfy.
  void declare(const std::string& name);
};

struct Shape {
  unsigned types = json_type::any;
  /// If present, the value is one of these.
  std::optional<Scalars> scalars;
  NumberRules number;
  StringRules string;
  ArrayRules array;
  ObjectRules object;

  /// Adds the demands of `other`.
  void narrow(const Shape& other, GrammarBudget& budget);
  bool admits_string(const std::string& text, GrammarBudget& budget) const;
};

}  // namespace pestle::text
