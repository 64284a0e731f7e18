// One rendering of a program. Expressions are in evaluate.cpp and statements in execute.cpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "text/jinja/objects.hpp"
#include "text/jinja/scope.hpp"
#include "text/jinja/syntax.hpp"

namespace pestle::jinja {

class Interpreter {
 public:
  /// On an error, `error_offset` is where in the source it lies.
  Interpreter(const Program& program, const Dict& variables, std::size_t& error_offset);

  Text run();

 private:
  /// How a statement ended.
  enum class Flow : std::uint8_t { onward, break_loop, continue_loop };

  Value evaluate(const Expression& node, const Scope& scope);
  Value evaluate_operation(const Expression& node, const Scope& scope);
  Value evaluate_list(const Expression& node, const Scope& scope);
  Value evaluate_dict(const Expression& node, const Scope& scope);
  Value evaluate_access(const Expression& node, const Scope& scope);
  Value evaluate_call(const Expression& node, const Scope& scope, const Value* caller = nullptr);
  Value evaluate_builtin(const Expression& node, const Scope& scope);
  Value evaluate_arithmetic(const Expression& node, const Scope& scope);
  Value evaluate_concatenation(const Expression& node, const Scope& scope);
  Value evaluate_comparison(const Expression& node, const Scope& scope);
  Value evaluate_logic(const Expression& node, const Scope& scope);
  Arguments evaluate_arguments(const Expression& node, const Scope& scope);

  Flow execute(const Block& block, Scope& scope, Text& out);
  Flow execute(const Statement& statement, Scope& scope, Text& out);
  Flow execute_branch(const Statement& statement, Scope& scope, Text& out);
  Flow execute_loop(const Statement& statement, const Value& iterable, std::size_t depth, const Scope& scope,
                    Text& out);
  Flow execute_capture(const Statement& statement, Scope& scope, Text& out);
  Flow execute_scope(const Statement& statement, const Scope& scope, Text& out);
  void execute_simple(const Statement& statement, Scope& scope, Text& out);
  void assign(const Expression& target, Value value, Scope& scope);

  Value make_macro(const Statement& definition, Scope& scope);
  void bind_parameters(const Signature& signature, const Arguments& arguments, Scope& scope);

  const Program& program_;
  std::size_t& error_offset_;
  NamespacePool namespaces_;
  /// By symbol: what a name means where the template has not set it.
  std::vector<Value> inputs_;
  int depth_ = 0;
};

}  // namespace pestle::jinja
