#include "text/tokenizer/code_point_set.hpp"

#include <functional>

namespace pestle::text {
namespace {

template <class Operation>
CodePointSet combine(const std::vector<char32_t>& left, const std::vector<char32_t>& right, Operation keep) {
  const auto edge_at = [](const std::vector<char32_t>& edges, std::size_t index) -> char32_t {
    return index < edges.size() ? edges[index] : code_point_limit + 1;
  };
  std::vector<char32_t> edges;
  for (std::size_t i = 0, j = 0; i < left.size() || j < right.size();) {
    const char32_t edge = std::min(edge_at(left, i), edge_at(right, j));
    if (edge_at(left, i) == edge) ++i;
    if (edge_at(right, j) == edge) ++j;
    if (keep(i % 2 == 1, j % 2 == 1) != (edges.size() % 2 == 1)) edges.push_back(edge);
  }
  return CodePointSet(std::move(edges));
}

}  // namespace

CodePointSet CodePointSet::operator|(const CodePointSet& other) const {
  return combine(edges_, other.edges_, std::logical_or());
}

CodePointSet CodePointSet::operator&(const CodePointSet& other) const {
  return combine(edges_, other.edges_, std::logical_and());
}

CodePointSet CodePointSet::operator^(const CodePointSet& other) const {
  return combine(edges_, other.edges_, std::not_equal_to());
}

}  // namespace pestle::text
