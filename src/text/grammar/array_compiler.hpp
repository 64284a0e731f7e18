#pragma once

#include "text/grammar/value_compiler.hpp"

namespace pestle::text {

const GrammarNode* compile_array(const ArrayRules& rules, ValueCompiler& compiler);

}  // namespace pestle::text
