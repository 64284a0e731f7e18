#pragma once

#include "text/grammar/value_compiler.hpp"

namespace pestle::text {

const GrammarNode* compile_object(const ObjectRules& rules, ValueCompiler& compiler);

}  // namespace pestle::text
