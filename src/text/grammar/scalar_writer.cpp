#include "text/grammar/scalar_writer.hpp"

#include <vector>

#include "formats/json_text.hpp"
#include "text/grammar/regex_automaton.hpp"

namespace pestle::text {
namespace {

constexpr std::string_view gemma_delimiter = R"(<|"|>)";

bool holds_text(std::string_view text, std::string_view part) {
  return !part.empty() && text.find(part) != std::string_view::npos;
}

std::string in_python(const std::string& spelling) {
  return spelling == "null" ? "None" : spelling == "true" ? "True" : spelling == "false" ? "False" : spelling;
}

}  // namespace

ScalarWriter::ScalarWriter(GraphBuilder& nodes, Notation notation)
    : nodes_(nodes),
      notation_(notation),
      comma_(notation == Notation::gemma ? nodes.words({","}) : nodes.words({",", ", "})),
      colon_(notation == Notation::gemma ? nodes.words({":"}) : nodes.words({":", ": "})),
      delimiter_(notation == Notation::gemma ? nodes.literal(gemma_delimiter) : nullptr) {}

ScalarWriter::Node ScalarWriter::one_of(const Scalars& scalars) {
  std::vector<std::string> spellings;
  std::vector<std::string> raw_strings;
  for (const auto& [spelling, scalar] : scalars) {
    if (delimiter_ == nullptr || scalar.type != json_type::string) {
      spellings.push_back(notation_ == Notation::python ? in_python(spelling) : spelling);
    } else if (!holds_text(scalar.string, gemma_delimiter)) {
      raw_strings.push_back(scalar.string);
    }
  }
  return for_keywords("'enum' or 'const'", [&] {
    const Node plain = nodes_.words(spellings);
    return raw_strings.empty() ? plain : nodes_.choice({plain, delimited(nodes_.words(raw_strings))});
  });
}

ScalarWriter::Node ScalarWriter::number(const NumberRules& rules, bool integers_only) {
  Node& node = numbers_[{rules, integers_only}];
  if (node != nullptr) return node;
  nodes_.need_characters("-.0123456789");
  const std::string_view keywords = rules.multiple_of.empty() ? "'minimum' and 'maximum'" : "'multipleOf'";
  const auto automaton = [&] { return number_automaton(rules, integers_only, nodes_.budget()); };
  return node = nodes_.terminal(GrammarNode::Kind::bytes, for_keywords(keywords, automaton));
}

ScalarWriter::Node ScalarWriter::string(const StringRules& rules) {
  Node& node = strings_[rules];
  if (node != nullptr) return node;
  return node = delimiter_ != nullptr ? delimited(raw(rules, gemma_delimiter))
                                      : quoted(rules, rules.automaton(Width::narrow, nodes_.budget()));
}

ScalarWriter::Node ScalarWriter::raw_string(const Shape& shape, std::string_view banned) {
  if ((shape.types & json_type::string) == 0) return nodes_.nothing();
  if (!shape.scalars) return raw(shape.string, banned);
  std::vector<std::string> texts;
  for (const auto& [spelling, scalar] : *shape.scalars) {
    if (scalar.type == json_type::string && !holds_text(scalar.string, banned))
      texts.push_back(scalar.string);
  }
  return nodes_.words(texts);
}

ScalarWriter::Node ScalarWriter::key(const std::string& name) {
  return nodes_.words({notation_ == Notation::gemma ? name : JsonText(name).text()});
}

ScalarWriter::Node ScalarWriter::any_key(const StringRules& rules) {
  return notation_ == Notation::gemma ? key(rules, rules.automaton(Width::narrow, nodes_.budget()))
                                      : string(rules);
}

ScalarWriter::Node ScalarWriter::key(const StringRules& rules, Automaton names) {
  if (notation_ != Notation::gemma) return quoted(rules, std::move(names));
  const Automaton bare = regex_automaton(R"(^[^\0- :,{}[\]<>"]+$)", nodes_.budget());
  return nodes_.text(names.intersect(bare, nodes_.budget()), rules.max_length(Width::narrow));
}

ScalarWriter::Node ScalarWriter::quoted(const StringRules& rules, Automaton characters) {
  nodes_.need_characters(R"("\u0123456789abcdef)");
  // Escapes can write all but printable ASCII.
  nodes_.need_way_to_end(characters, CodePointSet(' ', '~'));
  return nodes_.terminal(GrammarNode::Kind::string, std::move(characters), rules.max_length(Width::narrow));
}

ScalarWriter::Node ScalarWriter::raw(const StringRules& rules, std::string_view banned) {
  GrammarBudget& budget = nodes_.budget();
  Automaton characters = rules.automaton(Width::narrow, budget);
  if (!banned.empty()) characters = characters.subtract(texts_holding(banned, budget), budget);
  return nodes_.text(std::move(characters), rules.max_length(Width::narrow));
}

}  // namespace pestle::text
