#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.hpp"

namespace pestle::text {

struct SchemaOptions {
  Notation notation = Notation::json;
  bool is_loose = false;
  /// Otherwise `not` is left out, and `oneOf` counts as `anyOf`.
  bool negates = true;
};

/// The graph of `Grammar::json` or `Grammar::loose_json`.
std::shared_ptr<const Grammar::Graph> compile_schema(const Json& document, SchemaOptions options,
                                                     GrammarBudget& budget);

/// As `Grammar::Member`.
struct MemberGraphs {
  std::string name;
  bool is_required = false;
  std::shared_ptr<const Grammar::Graph> value;
  /// May be null.
  std::shared_ptr<const Grammar::Graph> raw_string;
  bool may_be_other = false;
};

std::optional<std::vector<MemberGraphs>> compile_members(const Json& document, SchemaOptions options,
                                                         std::string_view banned, GrammarBudget& budget);

}  // namespace pestle::text
