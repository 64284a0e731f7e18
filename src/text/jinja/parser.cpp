#include "text/jinja/parser.hpp"

#include <algorithm>
#include <initializer_list>

#include "base/error.hpp"
#include "text/jinja/expression_parser.hpp"
#include "text/jinja/token_stream.hpp"

namespace pestle::jinja {
namespace {

using StatementKind = Statement::Kind;

class StatementParser {
 public:
  explicit StatementParser(TokenStream& tokens) : tokens_(tokens) {}

  /// Parses up to the end, or up to the name of a tag that is one of `closers`.
  Block parse_until(std::initializer_list<std::string_view> closers) {
    const DepthGuard guard = tokens_.nest();
    Block block;
    while (tokens_.peek().kind != Token::Kind::end) {
      const Token& token = tokens_.next();
      Statement statement{StatementKind::output, token.offset};
      if (token.kind == Token::Kind::text) {
        statement.expressions.push_back({Expression::Kind::constant, token.offset, token.value});
      } else if (token.spelling == "{{") {
        statement.expressions.push_back(parse_expressions(tokens_));
        tokens_.expect("}}");
      } else if (std::ranges::any_of(closers, [&](std::string_view closer) { return tokens_.at(closer); })) {
        break;
      } else {
        parse_tag(statement);
        tokens_.expect("%}");
      }
      block.push_back(std::move(statement));
    }
    return block;
  }

 private:
  void parse_tag(Statement& statement) {
    const std::string_view tag = tokens_.expect_name();
    if (tag == "if") return parse_branch(statement);
    if (tag == "for") return parse_loop(statement);
    if (tag == "set") return parse_assignment(statement);
    if (tag == "macro") return parse_macro(statement);
    if (tag == "call") return parse_call_block(statement);
    if (tag == "filter") return parse_filter_block(statement);
    if (tag == "with") return parse_scope(statement, "endwith");
    // transformers uses this only to tell which text is the assistant's.
    if (tag == "generation") return parse_scope(statement, "endgeneration");
    if (tag == "print") return statement.expressions.push_back(parse_expression(tokens_));
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) tokens_.refuse_at(statement.offset, fmt::format("'{}' is outside a loop", tag));
      statement.kind = tag == "break" ? StatementKind::break_loop : StatementKind::continue_loop;
      return;
    }
    const bool misplaced = tag.starts_with("end") || tag == "else" || tag == "elif";
    tokens_.refuse_at(statement.offset,
                      fmt::format("{} tag '{}'", misplaced ? "unexpected" : "unsupported", tag));
  }

  /// Adds a block to `statement`, and returns which of `closers` ended it. The last of them ends the
  /// statement.
  std::string_view parse_body(Statement& statement, std::initializer_list<std::string_view> closers) {
    tokens_.accept(":");
    tokens_.expect("%}");
    statement.blocks.push_back(parse_until(closers));
    if (tokens_.peek().kind == Token::Kind::end) {
      tokens_.refuse_at(statement.offset,
                        fmt::format("the block is not closed with '{}'", *std::rbegin(closers)));
    }
    return tokens_.expect_name();
  }

  void parse_branch(Statement& statement) {
    statement.kind = StatementKind::branch;
    std::string_view tag = "elif";
    while (tag == "elif") {
      statement.expressions.push_back(parse_expressions(tokens_, InlineIf::left_alone));
      tag = parse_body(statement, {"elif", "else", "endif"});
    }
    if (tag == "else") parse_body(statement, {"endif"});
  }

  void parse_loop(Statement& statement) {
    statement.kind = StatementKind::loop;
    statement.expressions.push_back(parse_target(tokens_));
    tokens_.expect("in");
    statement.expressions.push_back(parse_expressions(tokens_, InlineIf::left_alone));
    if (tokens_.accept("if")) statement.expressions.push_back(parse_expression(tokens_));
    statement.recursive = tokens_.accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    const std::string_view tag = parse_body(statement, {"else", "endfor"});
    in_loop_ = was_in_loop;
    if (tag == "else") parse_body(statement, {"endfor"});
  }

  Expression parse_block_filters(bool first_has_bar) {
    Expression node{
        .kind = Expression::Kind::variable, .offset = tokens_.peek().offset, .symbol = block_text_symbol};
    if (!first_has_bar) node = parse_filter(tokens_, std::move(node));
    while (tokens_.accept("|")) node = parse_filter(tokens_, std::move(node));
    return node;
  }

  void parse_assignment(Statement& statement) {
    statement.expressions.push_back(parse_target(tokens_));
    statement.kind = tokens_.accept("=") ? StatementKind::assign : StatementKind::assign_block;
    if (statement.kind == StatementKind::assign)
      return statement.expressions.push_back(parse_expressions(tokens_));
    statement.expressions.push_back(parse_block_filters(true));
    parse_body(statement, {"endset"});
  }

  void parse_filter_block(Statement& statement) {
    statement.kind = StatementKind::filter_block;
    statement.expressions.push_back(parse_block_filters(false));
    parse_body(statement, {"endfilter"});
  }

  void parse_scope(Statement& statement, std::string_view closer) {
    statement.kind = StatementKind::scope;
    while (!tokens_.at("%}")) {
      if (!statement.expressions.empty()) tokens_.expect(",");
      statement.expressions.push_back(parse_target(tokens_));
      tokens_.expect("=");
      statement.expressions.push_back(parse_expression(tokens_));
    }
    parse_body(statement, {closer});
  }

  void parse_parameters(Signature& signature) {
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!signature.parameters.empty()) tokens_.expect(",");
      Signature::Parameter& parameter = signature.parameters.emplace_back();
      parameter.symbol = tokens_.intern(tokens_.expect_name());
      if (tokens_.accept("=")) parameter.fallback = parse_expression(tokens_);
    }
  }

  void parse_macro_body(Statement& statement, std::string_view closer) {
    const std::size_t start = tokens_.position();
    const bool was_in_loop = std::exchange(in_loop_, false);
    parse_body(statement, {closer});
    in_loop_ = was_in_loop;
    Signature& signature = statement.signature;
    const auto takes = [&](std::string_view name) {
      return tokens_.mentions_since(start, name) &&
             std::ranges::count(signature.parameters, tokens_.intern(name), &Signature::Parameter::symbol) ==
                 0;
    };
    signature.takes_caller = takes("caller");
    signature.takes_varargs = takes("varargs");
    signature.takes_kwargs = takes("kwargs");
  }

  void parse_macro(Statement& statement) {
    statement.kind = StatementKind::macro;
    statement.expressions.push_back({.kind = Expression::Kind::variable,
                                     .offset = statement.offset,
                                     .symbol = tokens_.intern(tokens_.expect_name())});
    parse_parameters(statement.signature);
    parse_macro_body(statement, "endmacro");
  }

  void parse_call_block(Statement& statement) {
    statement.kind = StatementKind::call_block;
    if (tokens_.at("(")) parse_parameters(statement.signature);
    statement.expressions.push_back(parse_expression(tokens_));
    if (statement.expressions[0].kind != Expression::Kind::call) tokens_.refuse("a call");
    parse_macro_body(statement, "endcall");
  }

  TokenStream& tokens_;
  bool in_loop_ = false;
};

/// Finds the names whose first mention at the top level, outside any inner scope, is an unconditional `set`.
class HiddenInputs {
 public:
  explicit HiddenInputs(Program& program) : program_(program), mentioned_(program.names.size()) {}

  void visit(const Block& block, bool conditional) {
    for (const Statement& statement : block) {
      const std::vector<Expression>& expressions = statement.expressions;
      const bool assigns = statement.kind == StatementKind::assign ||
                           statement.kind == StatementKind::assign_block ||
                           statement.kind == StatementKind::macro;
      if (assigns) {
        visit(std::span(expressions).subspan(1), false);
        visit(std::span(expressions).first(1), !conditional);
      } else if (statement.kind == StatementKind::loop) {
        visit(std::span(expressions).subspan(1, 1), false);
      } else {
        visit(expressions, false);
      }
      if (statement.kind != StatementKind::branch) continue;
      for (const Block& branch : statement.blocks) visit(branch, true);
    }
  }

 private:
  void visit(std::span<const Expression> expressions, bool assigned) {
    for (const Expression& expression : expressions) {
      visit(expression.operands, assigned && expression.kind == Expression::Kind::tuple);
      if (expression.kind != Expression::Kind::variable || mentioned_[expression.symbol]) continue;
      mentioned_[expression.symbol] = true;
      if (assigned) program_.hidden_inputs.push_back(expression.symbol);
    }
  }

  Program& program_;
  std::vector<bool> mentioned_;
};

}  // namespace

Program parse(std::string_view source, std::size_t& error_offset) {
  TokenStream tokens(source, error_offset);
  Program program{StatementParser(tokens).parse_until({}), tokens.names()};
  HiddenInputs(program).visit(program.body, false);
  return program;
}

}  // namespace pestle::jinja
