// The interpreter's statements.
#include <algorithm>

#include "base/error.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/interpreter.hpp"
#include "text/jinja/loop.hpp"
#include "text/jinja/print.hpp"

namespace pestle::jinja {

using StatementKind = Statement::Kind;

Interpreter::Interpreter(const Program& program, const Dict& variables, std::size_t& error_offset)
    : program_(program), error_offset_(error_offset) {
  for (const Value& name : program.names) {
    const Value* variable = variables.find(name);
    inputs_.push_back(variable != nullptr ? *variable : find_global(name, namespaces_));
  }
  for (const Symbol symbol : program.hidden_inputs) inputs_[symbol] = Value::undefined(program.names[symbol]);
}

Text Interpreter::run() {
  Scope scope(nullptr);
  Text out;
  execute(program_.body, scope, out);
  return out;
}

Interpreter::Flow Interpreter::execute(const Block& block, Scope& scope, Text& out) {
  const DepthGuard guard(depth_, limits::evaluation_depth);
  const std::size_t outer_offset = error_offset_;
  Flow flow = Flow::onward;
  for (const Statement& statement : block) {
    error_offset_ = statement.offset;
    spend(1);
    flow = execute(statement, scope, out);
    if (flow != Flow::onward) break;
  }
  error_offset_ = outer_offset;
  return flow;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, Text& out) {
  switch (statement.kind) {
    case StatementKind::branch: return execute_branch(statement, scope, out);
    case StatementKind::loop:
      return execute_loop(statement, evaluate(statement.expressions[1], scope), 0, scope, out);
    case StatementKind::assign_block:
    case StatementKind::filter_block: return execute_capture(statement, scope, out);
    case StatementKind::scope: return execute_scope(statement, scope, out);
    case StatementKind::break_loop: return Flow::break_loop;
    case StatementKind::continue_loop: return Flow::continue_loop;
    default: execute_simple(statement, scope, out); return Flow::onward;
  }
}

void Interpreter::execute_simple(const Statement& statement, Scope& scope, Text& out) {
  const Expression& first = statement.expressions[0];
  if (statement.kind == StatementKind::output) return append_str(out, evaluate(first, scope));
  if (statement.kind == StatementKind::assign)
    return assign(first, evaluate(statement.expressions[1], scope), scope);
  const Value macro = make_macro(statement, scope);
  if (statement.kind == StatementKind::macro) return assign(first, macro, scope);
  append_str(out, evaluate_call(first, scope, &macro));
}

Interpreter::Flow Interpreter::execute_branch(const Statement& statement, Scope& scope, Text& out) {
  std::size_t taken = 0;
  while (taken < statement.expressions.size() && !evaluate(statement.expressions[taken], scope).truthy())
    ++taken;
  return taken < statement.blocks.size() ? execute(statement.blocks[taken], scope, out) : Flow::onward;
}

Interpreter::Flow Interpreter::execute_loop(const Statement& statement, const Value& iterable,
                                            std::size_t depth, const Scope& scope, Text& out) {
  const Expression& target = statement.expressions[0];
  Loop::Hooks hooks;
  if (statement.expressions.size() > 2) {
    hooks.accepts = [&](const Value& item) {
      Scope inner(&scope);
      assign(target, item, inner);
      return evaluate(statement.expressions[2], inner).truthy();
    };
  }
  if (statement.recursive) {
    hooks.recurse = [&](const Value& children) {
      Text text;
      execute_loop(statement, children, depth + 1, scope, text);
      return Value::string(std::move(text));
    };
  }
  const auto loop = std::make_shared<Loop>(iterable, depth, std::move(hooks), namespaces_);
  const Value loop_value = Value::object(loop, iterable.nesting());
  bool body_completed = false;  // Jinja takes `else` unless the body has once run to its end
  while (const Value* item = loop->advance()) {
    Scope inner(&scope);
    inner.set(loop_symbol, loop_value);
    assign(target, *item, inner);
    const Flow flow = execute(statement.blocks[0], inner, out);
    if (flow == Flow::break_loop) break;
    body_completed = body_completed || flow == Flow::onward;
  }
  loop->finish();
  if (body_completed || statement.blocks.size() == 1) return Flow::onward;
  Scope inner(&scope);
  return execute(statement.blocks[1], inner, out);
}

Interpreter::Flow Interpreter::execute_capture(const Statement& statement, Scope& scope, Text& out) {
  Scope inner(&scope);
  Text captured;
  if (const Flow flow = execute(statement.blocks[0], inner, captured); flow != Flow::onward) return flow;
  inner.set(block_text_symbol, Value::string(std::move(captured)));
  Value filtered = evaluate(statement.expressions.back(), inner);
  if (statement.kind == StatementKind::assign_block) {
    assign(statement.expressions[0], std::move(filtered), scope);
  } else {
    append_str(out, filtered);
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::execute_scope(const Statement& statement, const Scope& scope, Text& out) {
  Scope inner(&scope);
  for (std::size_t i = 0; i < statement.expressions.size(); i += 2) {
    assign(statement.expressions[i], evaluate(statement.expressions[i + 1], scope), inner);
  }
  return execute(statement.blocks[0], inner, out);
}

void Interpreter::assign(const Expression& target, Value value, Scope& scope) {
  if (target.kind == Expression::Kind::variable) return scope.set(target.symbol, std::move(value));
  if (target.kind == Expression::Kind::attribute) {
    const Value owner = evaluate(target.operands[0], scope);
    auto* attributes = owner.is_object() ? dynamic_cast<Namespace*>(&owner.as_object()) : nullptr;
    if (attributes == nullptr) owner.refuse("a namespace to set an attribute on");
    return attributes->set(target.value, std::move(value));
  }
  const Items items(value);
  if (items.size() != target.operands.size()) {
    fail("cannot unpack {} items into {} names", items.size(), target.operands.size());
  }
  spend(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
}

Value Interpreter::make_macro(const Statement& definition, Scope& scope) {
  return make_function([this, &definition, home = scope.watch()](const Arguments& arguments) {
    if (home.expired()) fail("a macro cannot be called after the block that defines it has ended");
    Scope inner(home.lock().get());
    bind_parameters(definition.signature, arguments, inner);
    Text text;
    execute(definition.blocks[0], inner, text);
    return Value::string(std::move(text));
  });
}

void Interpreter::bind_parameters(const Signature& signature, const Arguments& arguments, Scope& scope) {
  const std::span<const Value> positional = arguments.positional.items();
  const std::size_t by_position = std::min(positional.size(), signature.parameters.size());
  const auto by_name = std::span(signature.parameters).subspan(by_position);
  for (std::size_t i = 0; i < by_position; ++i) scope.set(signature.parameters[i].symbol, positional[i]);
  if (signature.takes_varargs) {
    scope.set(varargs_symbol, Value::list(List(positional.subspan(by_position)), ListKind::tuple));
  } else if (positional.size() > by_position) {
    fail("the macro takes at most {} arguments, not {}", by_position, positional.size());
  }

  const auto bind_name = [&](Symbol symbol) {
    const Value* given = arguments.named.find(program_.names[symbol]);
    scope.set(symbol, given != nullptr ? *given : Value::undefined(program_.names[symbol]));
  };
  if (signature.takes_caller) bind_name(caller_symbol);
  for (const Signature::Parameter& parameter : by_name) bind_name(parameter.symbol);

  Dict unclaimed;
  for (const Dict::Entry& entry : arguments.named.entries()) {
    const auto is_named = [&](Symbol symbol) { return equal(program_.names[symbol], entry.key); };
    spend(by_name.size());
    if (signature.takes_caller && is_named(caller_symbol)) continue;
    if (std::ranges::any_of(by_name, is_named, &Signature::Parameter::symbol)) continue;
    if (!signature.takes_kwargs) fail("the macro takes no argument '{}'", entry.key.bytes());
    unclaimed.set(entry.key, entry.value);
  }
  if (signature.takes_kwargs) scope.set(kwargs_symbol, Value::dict(std::move(unclaimed)));

  // A default may use the other parameters, so these come last.
  for (const auto& [symbol, fallback] : by_name) {
    if (fallback && arguments.named.find(program_.names[symbol]) == nullptr) {
      scope.set(symbol, evaluate(*fallback, scope));
    }
  }
}

}  // namespace pestle::jinja
