// A parsed template.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "text/jinja/builtins.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/value.hpp"

namespace pestle::jinja {

/// A variable's name, as its index in `Program::names`.
using Symbol = std::uint32_t;

/// Names that the evaluator binds itself. They come first in every program.
enum ReservedSymbol : Symbol { loop_symbol, caller_symbol, varargs_symbol, kwargs_symbol, block_text_symbol };

struct Expression {
  /// Each comment lists the operands.
  enum class Kind : std::uint8_t {
    constant,
    variable,
    list,          ///< items
    tuple,         ///< items
    dict,          ///< key, value, key, value...
    attribute,     ///< subject
    item,          ///< subject, key
    slice,         ///< subject, start, stop, step
    call,          ///< function, arguments...
    filter,        ///< subject, arguments...
    test,          ///< subject, arguments...
    named,         ///< value; an argument `name=value`
    spread,        ///< value; an argument `*value`
    spread_named,  ///< value; an argument `**value`
    negative,      ///< number
    positive,      ///< number
    arithmetic,    ///< left, right
    concatenate,   ///< parts
    comparison,    ///< left, relations...
    relation,      ///< right; one link of a chain such as `a < b <= c`
    logical_not,   ///< value
    logical_and,   ///< values
    logical_or,    ///< values
    conditional,   ///< value, condition, and optionally the other value
  };

  Kind kind = Kind::constant;
  std::size_t offset = 0;
  /// A constant, or the name of an attribute, filter, test or argument.
  Value value;
  std::vector<Expression> operands;
  Symbol symbol = 0;
  Operator operation = Operator::add;
  /// Null if there is none of that name, which is an error only if it is reached.
  Builtin filter = nullptr;
  Test test = nullptr;
  int height = 1;
};

struct Statement;
using Block = std::vector<Statement>;

struct Signature {
  struct Parameter {
    Symbol symbol = 0;
    std::optional<Expression> fallback;
  };

  std::vector<Parameter> parameters;
  /// A macro accepts a caller, or extra arguments, only if its body mentions them.
  bool takes_caller = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

struct Statement {
  /// Each comment lists the expressions, then the blocks.
  enum class Kind : std::uint8_t {
    output,        ///< value
    branch,        ///< conditions; a block for each, and optionally one for `else`
    loop,          ///< target, iterable, and optionally a condition; body, `else`
    assign,        ///< target, value
    assign_block,  ///< target, filters applied to `block_text_symbol`; body
    filter_block,  ///< filters applied to `block_text_symbol`; body
    scope,         ///< target, value, target, value...; body
    macro,         ///< its name as a variable; body
    call_block,    ///< the call; the caller's body
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::output;
  std::size_t offset = 0;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  Signature signature;
  bool recursive = false;
};

struct Program {
  Block body;
  std::vector<Value> names;
  /// Names that the top level sets before it reads them. In Jinja that hides an input from the very start.
  std::vector<Symbol> hidden_inputs;
};

}  // namespace pestle::jinja
