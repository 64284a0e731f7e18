// Reads GBNF, the notation of llama.cpp's grammars.
#pragma once

#include <memory>
#include <string_view>

#include "text/grammar/grammar.hpp"

namespace pestle::text {

/// The graph of `Grammar::gbnf`, for valid UTF-8.
std::shared_ptr<const Grammar::Graph> compile_gbnf(std::string_view source, GrammarBudget& budget);

}  // namespace pestle::text
