// The interpreter's expressions.
#include "base/error.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/interpreter.hpp"
#include "text/jinja/print.hpp"

namespace pestle::jinja {
namespace {

using Kind = Expression::Kind;

std::span<const Expression> after_first(const Expression& node) {
  return std::span(node.operands).subspan(1);
}

}  // namespace

Value Interpreter::evaluate(const Expression& node, const Scope& scope) {
  spend(1);
  if (node.kind == Kind::constant) return node.value;
  if (node.kind == Kind::variable) {
    const Value* variable = scope.find(node.symbol);
    return variable != nullptr ? *variable : inputs_[node.symbol];
  }
  // An exception skips the restoring, which leaves the offset at the innermost node.
  const std::size_t outer_offset = std::exchange(error_offset_, node.offset);
  const DepthGuard guard(depth_, limits::evaluation_depth);
  Value result = evaluate_operation(node, scope);
  error_offset_ = outer_offset;
  return result;
}

Value Interpreter::evaluate_operation(const Expression& node, const Scope& scope) {
  switch (node.kind) {
    case Kind::list:
    case Kind::tuple: return evaluate_list(node, scope);
    case Kind::dict: return evaluate_dict(node, scope);
    case Kind::attribute:
    case Kind::item:
    case Kind::slice: return evaluate_access(node, scope);
    case Kind::call: return evaluate_call(node, scope);
    case Kind::filter:
    case Kind::test: return evaluate_builtin(node, scope);
    case Kind::negative:
    case Kind::positive:
    case Kind::arithmetic: return evaluate_arithmetic(node, scope);
    case Kind::concatenate: return evaluate_concatenation(node, scope);
    case Kind::comparison: return evaluate_comparison(node, scope);
    case Kind::logical_not:
    case Kind::logical_and:
    case Kind::logical_or:
    case Kind::conditional: return evaluate_logic(node, scope);
    default: return evaluate(node.operands[0], scope);  // arguments and relations only label their operand
  }
}

Value Interpreter::evaluate_list(const Expression& node, const Scope& scope) {
  List items;
  for (const Expression& item : node.operands) items.add(evaluate(item, scope));
  return Value::list(std::move(items), node.kind == Kind::list ? ListKind::list : ListKind::tuple);
}

Value Interpreter::evaluate_dict(const Expression& node, const Scope& scope) {
  Dict entries;
  for (std::size_t i = 0; i < node.operands.size(); i += 2) {
    Value key = evaluate(node.operands[i], scope);
    entries.set(std::move(key), evaluate(node.operands[i + 1], scope));
  }
  return Value::dict(std::move(entries));
}

Value Interpreter::evaluate_access(const Expression& node, const Scope& scope) {
  const Value subject = evaluate(node.operands[0], scope);
  if (node.kind == Kind::attribute) return get_attribute(subject, node.value);
  const Value key = evaluate(node.operands[1], scope);
  if (node.kind == Kind::item) return get_item(subject, key);
  const Value stop = evaluate(node.operands[2], scope);
  return get_slice(subject, key, stop, evaluate(node.operands[3], scope));
}

Arguments Interpreter::evaluate_arguments(const Expression& node, const Scope& scope) {
  Arguments arguments;
  for (const Expression& argument : after_first(node)) {
    Value value = evaluate(argument, scope);
    if (argument.kind == Kind::named) {
      arguments.named.set(argument.value, std::move(value));
    } else if (argument.kind == Kind::spread) {
      for (const Value& item : Items(value)) arguments.positional.add(item);
    } else if (argument.kind == Kind::spread_named) {
      for (const Dict::Entry& entry : value.as_dict().entries()) arguments.named.set(entry.key, entry.value);
    } else {
      arguments.positional.add(std::move(value));
    }
  }
  return arguments;
}

Value Interpreter::evaluate_call(const Expression& node, const Scope& scope, const Value* caller) {
  const Expression& callee = node.operands[0];
  const Value function = evaluate(callee, scope);
  if (function.is_undefined() && callee.kind == Kind::attribute && is_mutating_method(callee.value.bytes())) {
    fail("'{}' is not allowed: a chat template cannot change a list or a dict", callee.value.bytes());
  }
  Arguments arguments = evaluate_arguments(node, scope);
  if (caller != nullptr) arguments.named.set(program_.names[caller_symbol], *caller);
  return function.as_object().call(arguments);
}

Value Interpreter::evaluate_builtin(const Expression& node, const Scope& scope) {
  if (node.filter == nullptr && node.test == nullptr) {
    fail("unsupported {} '{}'", node.kind == Kind::filter ? "filter" : "test", node.value.bytes());
  }
  const Value subject = evaluate(node.operands[0], scope);
  const Arguments arguments = evaluate_arguments(node, scope);
  return node.filter != nullptr ? node.filter(subject, arguments)
                                : Value::boolean(node.test(subject, arguments));
}

Value Interpreter::evaluate_arithmetic(const Expression& node, const Scope& scope) {
  Value left = evaluate(node.operands[0], scope);
  if (node.kind == Kind::negative) return negate(left);
  if (node.kind == Kind::positive) return negate(negate(left));
  return calculate(node.operation, std::move(left), evaluate(node.operands[1], scope));
}

Value Interpreter::evaluate_concatenation(const Expression& node, const Scope& scope) {
  Text text = to_string(evaluate(node.operands[0], scope)).take_text();
  for (const Expression& part : after_first(node)) append_str(text, evaluate(part, scope));
  return Value::string(std::move(text));
}

Value Interpreter::evaluate_comparison(const Expression& node, const Scope& scope) {
  Value left = evaluate(node.operands[0], scope);
  for (const Expression& relation : after_first(node)) {
    Value right = evaluate(relation.operands[0], scope);
    if (!compare(relation.operation, left, right)) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

Value Interpreter::evaluate_logic(const Expression& node, const Scope& scope) {
  if (node.kind == Kind::conditional) {
    const std::size_t chosen = evaluate(node.operands[1], scope).truthy() ? 0 : 2;
    return chosen < node.operands.size() ? evaluate(node.operands[chosen], scope) : Value();
  }
  Value result = evaluate(node.operands[0], scope);
  if (node.kind == Kind::logical_not) return Value::boolean(!result.truthy());
  for (const Expression& operand : after_first(node)) {
    if (result.truthy() == (node.kind == Kind::logical_or)) break;
    result = evaluate(operand, scope);
  }
  return result;
}

}  // namespace pestle::jinja
