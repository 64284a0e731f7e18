#include "requests/fitting_prompt.hpp"

#include <fmt/core.h>

namespace pestle {

std::vector<TokenId> fitting_prompt(std::size_t context,
                                    FunctionRef<std::vector<TokenId>(std::size_t)> encode) {
  // An exact count tells a user how much to cut, and up to here it is cheap.
  constexpr std::size_t counted_excess = 65536;
  std::string count;
  try {
    std::vector<TokenId> ids = encode(context + counted_excess);
    if (ids.size() <= context) return ids;
    count = std::to_string(ids.size());
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::context_overflow) throw;
    count = fmt::format("more than {}", context + counted_excess);
  }
  throw Error(fmt::format("the prompt has {} tokens, but the context holds {}", count, context),
              Error::Kind::context_overflow);
}

}  // namespace pestle
