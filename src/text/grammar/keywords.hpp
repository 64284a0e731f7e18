// Reads the keywords of a schema that hold no subschemas.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"
#include "text/grammar/shape.hpp"

namespace pestle::text {

class KeywordReader {
 public:
  explicit KeywordReader(GrammarBudget& budget) : budget_(budget) {}

  /// Adds the keyword `name` of `schema` to `shape`, and returns whether it is one of those that do so.
  /// Refuses it if it is a validation keyword that cannot be enforced.
  bool read(const Json& schema, const std::string& name, const Json& value, Shape& shape);
  /// Equal patterns share one.
  std::shared_ptr<const Language> language_of(const std::string& pattern);

 private:
  void read_format(const std::string& name, StringRules& rules);

  GrammarBudget& budget_;
  std::map<std::string, std::shared_ptr<const Language>> patterns_;
  std::map<std::string, std::shared_ptr<const Language>> formats_;
};

/// The value of a keyword such as `minItems`.
std::uint32_t read_count(std::string_view name, const Json& value);
/// The value of a keyword such as `required`.
std::vector<std::string> read_names(std::string_view name, const Json& value);

/// Adds a value that is neither an array nor an object to the `scalars` of `shape`.
void add_scalar(const Json& value, Shape& shape);

/// Refuses the keyword `name` unless it is `well_formed`.
void require_form(bool well_formed, std::string_view name, std::string_view form);

}  // namespace pestle::text
