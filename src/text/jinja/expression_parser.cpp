// Recursive descent, from the tightest binding to the loosest.
#include "text/jinja/expression_parser.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace pestle::jinja {
namespace {

using Kind = Expression::Kind;
using Parse = Expression (*)(TokenStream&);
using Spelling = std::pair<std::string_view, Operator>;

void add_operand(Expression& node, Expression operand) {
  node.height = std::max(node.height, operand.height + 1);
  if (node.height > limits::expression_height) {
    fail("an expression chains more than {} operations", limits::expression_height);
  }
  node.operands.push_back(std::move(operand));
}

Expression wrap(Kind kind, std::size_t offset, Expression operand, Value name = {}) {
  Expression node{kind, offset, std::move(name)};
  add_operand(node, std::move(operand));
  return node;
}

Expression constant(std::size_t offset, Value value) { return {Kind::constant, offset, std::move(value)}; }

std::optional<Operator> accept_operator(TokenStream& tokens, std::span<const Spelling> spellings) {
  for (const auto& [spelling, operation] : spellings) {
    if (tokens.accept(spelling)) return operation;
  }
  return std::nullopt;
}

/// Calls `parse_item` for each item up to `closer`. A comma may follow the last.
void parse_items(TokenStream& tokens, std::string_view closer, const std::function<void()>& parse_item) {
  while (!tokens.accept(closer)) {
    parse_item();
    if (!tokens.accept(",") && !tokens.at(closer)) tokens.refuse(fmt::format("',' or '{}'", closer));
  }
}

Expression parse_tuple(TokenStream& tokens, Parse parse_item) {
  const std::size_t offset = tokens.peek().offset;
  Expression first = parse_item(tokens);
  if (!tokens.at(",")) return first;
  Expression tuple = wrap(Kind::tuple, offset, std::move(first));
  while (tokens.accept(",") && !tokens.at(")") && tokens.peek().kind != Token::Kind::tag) {
    add_operand(tuple, parse_item(tokens));
  }
  return tuple;
}

Expression parse_name(TokenStream& tokens) {
  const std::size_t offset = tokens.peek().offset;
  const std::string_view name = tokens.expect_name();
  if (name == "true" || name == "True") return constant(offset, Value::boolean(true));
  if (name == "false" || name == "False") return constant(offset, Value::boolean(false));
  if (name == "none" || name == "None") return constant(offset, Value::none());
  return {.kind = Kind::variable, .offset = offset, .symbol = tokens.intern(name)};
}

Expression parse_primary(TokenStream& tokens) {
  const Token& token = tokens.peek();
  if (token.kind == Token::Kind::name) return parse_name(tokens);
  if (token.kind == Token::Kind::number) return constant(token.offset, tokens.next().value);
  if (token.kind == Token::Kind::string) {
    Text joined;
    while (tokens.peek().kind == Token::Kind::string) joined.append(tokens.next().value.text());
    return constant(token.offset, Value::string(std::move(joined)));
  }
  Expression node{Kind::tuple, token.offset};
  if (tokens.accept("(")) {
    if (!tokens.at(")")) node = parse_expressions(tokens);
    tokens.expect(")");
  } else if (tokens.accept("[")) {
    node.kind = Kind::list;
    parse_items(tokens, "]", [&] { add_operand(node, parse_expression(tokens)); });
  } else if (tokens.accept("{")) {
    node.kind = Kind::dict;
    parse_items(tokens, "}", [&] {
      add_operand(node, parse_expression(tokens));
      tokens.expect(":");
      add_operand(node, parse_expression(tokens));
    });
  } else {
    tokens.refuse("an expression");
  }
  return node;
}

Expression parse_argument(TokenStream& tokens) {
  const Token& token = tokens.peek();
  if (tokens.accept("*")) return wrap(Kind::spread, token.offset, parse_expression(tokens));
  if (tokens.accept("**")) return wrap(Kind::spread_named, token.offset, parse_expression(tokens));
  if (!tokens.at("=", 1)) return parse_expression(tokens);
  const Value name = Value::string(tokens.expect_name());
  tokens.expect("=");
  return wrap(Kind::named, token.offset, parse_expression(tokens), name);
}

/// Adds the arguments in parentheses, if there are any, to `node`.
bool accept_arguments(TokenStream& tokens, Expression& node) {
  if (!tokens.accept("(")) return false;
  parse_items(tokens, ")", [&] { add_operand(node, parse_argument(tokens)); });
  return true;
}

Expression parse_call(TokenStream& tokens, Expression function) {
  const std::size_t offset = function.offset;
  Expression call = wrap(Kind::call, offset, std::move(function));
  accept_arguments(tokens, call);
  return call;
}

Expression parse_attribute(TokenStream& tokens, Expression subject) {
  const Token& token = tokens.peek();
  if (!token.value.is_integer()) {
    return wrap(Kind::attribute, token.offset, std::move(subject), Value::string(tokens.expect_name()));
  }
  Expression item = wrap(Kind::item, token.offset, std::move(subject));
  add_operand(item, constant(token.offset, tokens.next().value));
  return item;
}

Expression parse_subscript(TokenStream& tokens, Expression subject) {
  Expression node = wrap(Kind::item, tokens.next().offset, std::move(subject));
  const auto add_bound = [&](bool given) {
    const bool present = given && !tokens.at(":") && !tokens.at("]");
    add_operand(node, present ? parse_expression(tokens) : constant(node.offset, Value::none()));
  };
  add_operand(node, tokens.at(":") ? constant(node.offset, Value::none()) : parse_expressions(tokens));
  if (tokens.accept(":")) {
    node.kind = Kind::slice;
    add_bound(true);
    add_bound(tokens.accept(":"));
  }
  tokens.expect("]");
  return node;
}

Expression parse_postfix(TokenStream& tokens) {
  Expression node = parse_primary(tokens);
  while (true) {
    if (tokens.accept(".")) {
      node = parse_attribute(tokens, std::move(node));
    } else if (tokens.at("[")) {
      node = parse_subscript(tokens, std::move(node));
    } else if (tokens.at("(")) {
      node = parse_call(tokens, std::move(node));
    } else {
      return node;
    }
  }
}

Expression parse_signed(TokenStream& tokens) {
  if (!tokens.at("-") && !tokens.at("+")) return parse_postfix(tokens);
  const DepthGuard guard = tokens.nest();
  const Token& sign = tokens.next();
  return wrap(sign.spelling == "-" ? Kind::negative : Kind::positive, sign.offset, parse_signed(tokens));
}

/// A test takes one argument without parentheses, as in `n is divisibleby 3`.
bool at_bare_argument(const TokenStream& tokens) {
  switch (tokens.peek().kind) {
    case Token::Kind::name: return !tokens.at("else") && !tokens.at("or") && !tokens.at("and");
    case Token::Kind::string:
    case Token::Kind::number: return true;
    default: return tokens.at("[") || tokens.at("{");
  }
}

Expression parse_test(TokenStream& tokens, Expression subject) {
  const bool negated = tokens.accept("not");
  const std::size_t offset = tokens.peek().offset;
  Expression node = wrap(Kind::test, offset, std::move(subject), Value::string(tokens.expect_name()));
  node.test = find_test(node.value.bytes());
  if (!accept_arguments(tokens, node) && at_bare_argument(tokens)) add_operand(node, parse_postfix(tokens));
  if (negated) return wrap(Kind::logical_not, offset, std::move(node));
  return node;
}

Expression parse_filtered(TokenStream& tokens) {
  Expression node = parse_signed(tokens);
  while (true) {
    if (tokens.accept("|")) {
      node = parse_filter(tokens, std::move(node));
    } else if (tokens.accept("is")) {
      node = parse_test(tokens, std::move(node));
    } else if (tokens.at("(")) {
      node = parse_call(tokens, std::move(node));
    } else {
      return node;
    }
  }
}

/// In Jinja all of these group from the left, even `**`.
Expression parse_arithmetic(TokenStream& tokens, std::span<const Spelling> spellings, Parse parse_operand) {
  Expression node = parse_operand(tokens);
  while (true) {
    const std::size_t offset = tokens.peek().offset;
    const std::optional<Operator> operation = accept_operator(tokens, spellings);
    if (!operation) return node;
    node = wrap(Kind::arithmetic, offset, std::move(node));
    node.operation = *operation;
    add_operand(node, parse_operand(tokens));
  }
}

/// Operands with `spelling` between them, as one node.
Expression parse_chain(TokenStream& tokens, std::string_view spelling, Kind kind, Parse parse_operand) {
  Expression first = parse_operand(tokens);
  if (!tokens.at(spelling)) return first;
  Expression node = wrap(kind, tokens.peek().offset, std::move(first));
  while (tokens.accept(spelling)) add_operand(node, parse_operand(tokens));
  return node;
}

Expression parse_power(TokenStream& tokens) {
  static constexpr std::array spellings = {Spelling{"**", Operator::power}};
  return parse_arithmetic(tokens, spellings, parse_filtered);
}

Expression parse_product(TokenStream& tokens) {
  static constexpr std::array spellings = {Spelling{"*", Operator::multiply}, Spelling{"/", Operator::divide},
                                           Spelling{"//", Operator::floor_divide},
                                           Spelling{"%", Operator::modulo}};
  return parse_arithmetic(tokens, spellings, parse_power);
}

Expression parse_concatenation(TokenStream& tokens) {
  return parse_chain(tokens, "~", Kind::concatenate, parse_product);
}

Expression parse_sum(TokenStream& tokens) {
  static constexpr std::array spellings = {Spelling{"+", Operator::add}, Spelling{"-", Operator::subtract}};
  return parse_arithmetic(tokens, spellings, parse_concatenation);
}

std::optional<Operator> accept_relation(TokenStream& tokens) {
  static constexpr std::array spellings = {
      Spelling{"==", Operator::equal},  Spelling{"!=", Operator::not_equal},
      Spelling{"<", Operator::less},    Spelling{"<=", Operator::less_equal},
      Spelling{">", Operator::greater}, Spelling{">=", Operator::greater_equal},
      Spelling{"in", Operator::in}};
  if (tokens.at("in", 1) && tokens.accept("not") && tokens.accept("in")) return Operator::not_in;
  return accept_operator(tokens, spellings);
}

Expression parse_comparison(TokenStream& tokens) {
  Expression node = parse_sum(tokens);
  for (bool first = true;; first = false) {
    const std::size_t offset = tokens.peek().offset;
    const std::optional<Operator> operation = accept_relation(tokens);
    if (!operation) return node;
    if (first) node = wrap(Kind::comparison, offset, std::move(node));
    Expression relation = wrap(Kind::relation, offset, parse_sum(tokens));
    relation.operation = *operation;
    add_operand(node, std::move(relation));
  }
}

Expression parse_not(TokenStream& tokens) {
  if (!tokens.at("not")) return parse_comparison(tokens);
  const DepthGuard guard = tokens.nest();
  const std::size_t offset = tokens.next().offset;
  return wrap(Kind::logical_not, offset, parse_not(tokens));
}

Expression parse_and(TokenStream& tokens) { return parse_chain(tokens, "and", Kind::logical_and, parse_not); }

Expression parse_or(TokenStream& tokens) { return parse_chain(tokens, "or", Kind::logical_or, parse_and); }

Expression parse_single_target(TokenStream& tokens) {
  const DepthGuard guard = tokens.nest();
  if (tokens.accept("(")) {
    Expression inner = parse_target(tokens);
    tokens.expect(")");
    return inner;
  }
  Expression name = parse_name(tokens);
  const std::size_t offset = name.offset;
  if (name.kind != Kind::variable) tokens.refuse_at(offset, "a constant cannot be assigned to");
  if (!tokens.accept(".")) return name;
  return wrap(Kind::attribute, offset, std::move(name), Value::string(tokens.expect_name()));
}

}  // namespace

Expression parse_expression(TokenStream& tokens) {
  const DepthGuard guard = tokens.nest();
  Expression node = parse_or(tokens);
  while (tokens.at("if")) {
    node = wrap(Kind::conditional, tokens.next().offset, std::move(node));
    add_operand(node, parse_or(tokens));
    if (tokens.accept("else")) add_operand(node, parse_expression(tokens));
  }
  return node;
}

Expression parse_expressions(TokenStream& tokens, InlineIf inline_if) {
  return parse_tuple(tokens, inline_if == InlineIf::allowed ? parse_expression : parse_or);
}

Expression parse_target(TokenStream& tokens) { return parse_tuple(tokens, parse_single_target); }

Expression parse_filter(TokenStream& tokens, Expression subject) {
  const std::size_t offset = tokens.peek().offset;
  Expression node = wrap(Kind::filter, offset, std::move(subject), Value::string(tokens.expect_name()));
  node.filter = find_filter(node.value.bytes());
  accept_arguments(tokens, node);
  return node;
}

}  // namespace pestle::jinja
