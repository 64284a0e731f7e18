#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

namespace pestle::text {

inline constexpr char32_t code_point_limit = 0x110000;

/// Whether `code` lies in the set that `edges` describes: the sorted points at which membership flips.
inline bool within_edges(std::span<const char32_t> edges, char32_t code) {
  return (std::upper_bound(edges.begin(), edges.end(), code) - edges.begin()) % 2 == 1;
}

class CodePointSet {
 public:
  CodePointSet() = default;
  CodePointSet(char32_t first, char32_t last) : edges_{first, last + 1} {}
  explicit CodePointSet(char32_t code) : CodePointSet(code, code) {}
  explicit CodePointSet(std::vector<char32_t> edges) : edges_(std::move(edges)) {}

  bool contains(char32_t code) const { return within_edges(edges_, code); }
  const std::vector<char32_t>& edges() const { return edges_; }

  CodePointSet operator|(const CodePointSet& other) const;
  CodePointSet operator&(const CodePointSet& other) const;
  CodePointSet operator^(const CodePointSet& other) const;
  CodePointSet operator~() const { return *this ^ CodePointSet(0, code_point_limit - 1); }
  bool operator==(const CodePointSet&) const = default;

 private:
  std::vector<char32_t> edges_;
};

}  // namespace pestle::text
