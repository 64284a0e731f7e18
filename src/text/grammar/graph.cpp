#include "text/grammar/graph.hpp"

#include <unordered_map>

#include "base/utf8.hpp"

namespace pestle::text {
namespace {

using Kind = GrammarNode::Kind;

/// How many of its children must have a text for `node` to have one.
std::size_t children_needed(const GrammarNode& node) {
  switch (node.kind) {
    case Kind::sequence: return node.children.size();
    case Kind::repeat: return node.least > 0 ? 1 : 0;
    case Kind::distinct: return node.least > 0 ? std::size_t{node.least} + 1 : 0;
    case Kind::choice: return 1;
    default: return node.automaton->empty() || (*node.automaton)[0].distance > node.most ? 1 : 0;
  }
}

}  // namespace

void Grammar::Graph::need_characters(std::string_view text) {
  utf8::require_valid(text, "a grammar's text");
  for (const char32_t character : as_characters(text)) alphabet.insert(character);
}

bool Grammar::Graph::remove_dead_ends() {
  struct Progress {
    std::size_t missing = 0;
    std::vector<const GrammarNode*> parents;
  };
  std::unordered_map<const GrammarNode*, Progress> progress(nodes.size());
  std::vector<const GrammarNode*> completed;
  for (const GrammarNode& node : nodes) {
    const std::size_t needed = children_needed(node);
    progress[&node].missing = needed;
    if (needed == 0) completed.push_back(&node);
    for (const GrammarNode* child : node.children) progress[child].parents.push_back(&node);
  }
  for (std::size_t i = 0; i < completed.size(); ++i) {
    for (const GrammarNode* parent : progress[completed[i]].parents) {
      std::size_t& missing = progress[parent].missing;
      if (missing == 1) completed.push_back(parent);
      if (missing > 0) --missing;
    }
  }

  const auto is_dead = [&](const GrammarNode* node) { return progress[node].missing > 0; };
  for (GrammarNode& node : nodes) {
    if (node.kind == Kind::choice || node.kind == Kind::distinct) std::erase_if(node.children, is_dead);
    if (node.kind == Kind::repeat && is_dead(node.children[0])) node.most = 0;
  }
  return !is_dead(root);
}

}  // namespace pestle::text
