// The regular expressions by which an adapter's config names modules.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace pestle::adapter {

class NamePattern {
 public:
  /// What must match: the whole name, or else its end from some dot on.
  enum class Extent : std::uint8_t { whole, ending };

  /// Errors, now or in a match, start with `place`.
  NamePattern(std::string expression, Extent extent, std::string place);

  bool matches(std::string_view name) const;

 private:
  struct Compiled;

  bool matches_plainly(std::string_view name) const;

  std::string expression_;
  Extent extent_;
  std::string place_;
  /// Null for a plain name, of which a config may have one for each of thousands of modules.
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace pestle::adapter
