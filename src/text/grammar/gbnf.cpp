#include "text/grammar/gbnf.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/grammar/gbnf_scanner.hpp"
#include "text/grammar/graph_builder.hpp"
#include "text/grammar/matcher.hpp"

namespace pestle::text {
namespace {

constexpr int max_parenthesis_depth = 64;
/// Of the rules, alternatives, sequences and repetitions that are entered before one character is read.
constexpr int max_descent = 4096;
/// A class that must come more often is repeated by the matcher, and not by an automaton.
constexpr std::uint32_t max_unrolled = 64;

class GbnfReader {
 public:
  using Kind = GraphBuilder::Kind;
  using Node = GraphBuilder::Node;

  GbnfReader(std::string_view source, Grammar::Graph& graph, GrammarBudget& budget)
      : scanner_(source, budget), graph_(graph), nodes_(graph, budget) {}

  void read() {
    while (!scanner_.has_ended()) define_rule();
    for (const auto& [name, rule] : rules_) {
      if (rule.node->children.empty()) reject(name, "is not defined");
    }
    if (!rules_.contains("root")) scanner_.reject(0, "there is no rule named 'root'");
    for (const auto& [name, rule] : rules_) may_be_empty(rule.node, name, 0);
    graph_.root = rules_.at("root").node;
    if (!graph_.remove_dead_ends()) reject("root", "matches no text");
  }

 private:
  struct Rule {
    /// A choice, which has no children until the rule is defined.
    GrammarNode* node = nullptr;
    /// Of its definition, or until then of its first use.
    std::size_t offset = 0;
  };

  [[noreturn]] void reject(std::string_view rule, std::string_view what) const {
    scanner_.reject(rules_.at(rule).offset, fmt::format("the rule '{}' {}", rule, what));
  }

  Rule& rule_named(std::string_view name, std::size_t offset) {
    Rule& rule = rules_[name];
    if (rule.node == nullptr) rule = {nodes_.add({}), offset};
    names_[rule.node] = name;
    return rule;
  }

  void define_rule() {
    const std::size_t offset = scanner_.offset();
    if (scanner_.is_at(")")) scanner_.reject(offset, "this ')' closes nothing");
    const std::string_view name = scanner_.take_name();
    if (name.empty() || !scanner_.take("::="))
      scanner_.reject(offset, "a rule must start with a name and '::='");
    Rule& rule = rule_named(name, offset);
    rule.offset = offset;
    if (!rule.node->children.empty()) reject(name, "is defined twice");
    rule.node->children = alternatives(0);
  }

  std::vector<Node> alternatives(int depth) {
    std::vector<Node> options;
    do {
      std::vector<Node> parts;
      while (!scanner_.has_ended() && !scanner_.is_at("|") && !scanner_.is_at(")") &&
             !scanner_.is_at_rule()) {
        nodes_.budget().spend(1);
        parts.push_back(atom(depth));
        while (const auto counts = scanner_.take_quantifier())
          parts.back() = nodes_.repeat(parts.back(), counts->first, counts->second);
      }
      options.push_back(parts.size() == 1 ? parts[0] : nodes_.sequence(std::move(parts)));
    } while (scanner_.take("|"));
    return options;
  }

  Node atom(int depth) {
    const std::size_t offset = scanner_.offset();
    if (scanner_.is_at("\"")) return nodes_.words({scanner_.take_string()});
    if (scanner_.is_at("[")) return run_of(scanner_.take_class());
    if (scanner_.take(".")) return run_of(all_characters());
    if (scanner_.is_at("<")) return nodes_.literal(scanner_.take_token());
    if (scanner_.is_at("!<")) return other_tokens();
    if (scanner_.take("(")) {
      if (depth == max_parenthesis_depth)
        scanner_.reject(offset,
                        fmt::format("groups nest deeper than the limit of {}", max_parenthesis_depth));
      const Node group = nodes_.choice(alternatives(depth + 1));
      if (!scanner_.take(")")) scanner_.reject(offset, "this '(' is not closed");
      return group;
    }
    const std::string_view name = scanner_.take_name();
    if (name.empty()) scanner_.reject(offset, "expected a rule's name, a string, a class or a group");
    return rule_named(name, offset).node;
  }

  /// A class and its quantifier make one terminal, in which whole groups of tokens are allowed at once.
  Node run_of(const CodePointSet& members) {
    const auto [least, most] = scanner_.take_quantifier().value_or(GbnfScanner::Counts{1, 1});
    if (least <= max_unrolled)
      return nodes_.text(Automaton::of_length(least, nodes_.budget(), members), most);
    return nodes_.repeat(nodes_.text(Automaton::of_length(1, nodes_.budget(), members), 1), least, most);
  }

  /// The matcher reads bytes, and cannot count tokens.
  Node other_tokens() {
    const std::size_t offset = scanner_.offset();
    scanner_.take("!");
    const Triggers banned{std::string(scanner_.take_token())};
    if (scanner_.take_quantifier() != GbnfScanner::Counts{0, Grammar::unbounded})
      scanner_.reject(offset, "a negated token can only be enforced with a '*' after it");
    return nodes_.add(
        {.kind = Kind::free_text,
         .automaton = std::make_shared<const Automaton>(text_without_automaton(banned, nodes_.budget())),
         .triggers = banned});
  }

  /// Visits only what may be entered before a character is read, so a circle is left recursion.
  bool may_be_empty(Node node, std::string_view rule, int depth) {
    if (node->is_terminal()) return !node->automaton->empty() && (*node->automaton)[0].accepts;
    if (const auto name = names_.find(node); name != names_.end()) rule = name->second;
    const auto [entry, is_new] = emptiness_.try_emplace(node);
    std::optional<bool>& known = entry->second;
    if (known) return *known;
    if (!is_new) reject(rule, "is left-recursive: it leads back to itself before any character");
    if (depth == max_descent)
      reject(rule, fmt::format("starts deeper than the limit of {} levels", max_descent));
    const auto child_may = [&](Node child) { return may_be_empty(child, rule, depth + 1); };
    if (node->kind == Kind::sequence) {
      known = std::ranges::all_of(node->children, child_may);
    } else {
      known = std::ranges::count_if(node->children, child_may) > 0 ||
              (node->kind == Kind::repeat && node->least == 0);
    }
    return *known;
  }

  GbnfScanner scanner_;
  Grammar::Graph& graph_;
  GraphBuilder nodes_;
  std::map<std::string_view, Rule> rules_;
  std::unordered_map<Node, std::string_view> names_;
  /// Without a value while a node is being visited.
  std::unordered_map<Node, std::optional<bool>> emptiness_;
};

}  // namespace

std::shared_ptr<const Grammar::Graph> compile_gbnf(std::string_view source, GrammarBudget& budget) {
  auto graph = std::make_shared<Grammar::Graph>();
  GbnfReader(source, *graph, budget).read();
  // Nested repetitions of what may be empty can open any number of ways, and filters start without a limit.
  Matcher trial;
  trial.limit_work(max_work_per_mask);
  trial.start(*graph->root);
  return graph;
}

}  // namespace pestle::text
