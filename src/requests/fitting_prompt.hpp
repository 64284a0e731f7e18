#pragma once

#include <vector>

#include "base/function_ref.hpp"
#include "pestle/common.hpp"

namespace pestle {

/// The ids from `encode`, if they fit the context. It is told after how many to give up.
std::vector<TokenId> fitting_prompt(std::size_t context,
                                    FunctionRef<std::vector<TokenId>(std::size_t)> encode);

}  // namespace pestle
