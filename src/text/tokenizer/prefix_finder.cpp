#include "text/tokenizer/prefix_finder.hpp"

#include <algorithm>
#include <bit>

namespace pestle::text {

PrefixFinder::PrefixFinder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      marks_(std::bit_ceil(4 * vocabulary.count() + 1)),
      shift_(64 - std::countr_zero(marks_.size() * slots_per_byte)) {
  for (std::size_t id = 0; id < vocabulary.id_limit(); ++id) {
    const std::string_view token = vocabulary.token(static_cast<TokenId>(id)).value_or("");
    longest_ = std::max(longest_, token.size());
    std::uint64_t hash = 0;
    for (std::size_t size = 0; size < token.size();) {
      hash = extend(hash, utf8::next(token, size));
      const std::size_t slot = hash >> shift_;
      marks_[slot / slots_per_byte] |= (size == token.size() ? may_be_token : may_go_on) << bit_of(slot);
    }
  }
}

}  // namespace pestle::text
