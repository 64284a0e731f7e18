#include <algorithm>

#include "api/c/arguments.hpp"
#include "api/c/handles.hpp"
#include "api/c/status.hpp"
#include "pestle/tokenizer.hpp"

using namespace pestle;
using namespace pestle::c;

pestle_status pestle_tokenize(pestle_tokenizer* tokenizer, const char* text, size_t text_size,
                              int add_special_tokens, int32_t* ids, size_t capacity, size_t* count) {
  return status_of([&] {
    size_t& needed = output(count, "count");
    const auto found = find(tokenizer);
    const std::span<const char> bytes = array_at(text, text_size, "text");
    const std::vector<TokenId> encoded = found->encode({bytes.begin(), bytes.end()}, add_special_tokens != 0);
    needed = encoded.size();
    require_capacity(ids, capacity, needed, "ids");
    std::ranges::copy(encoded, ids);
  });
}

pestle_status pestle_detokenize(pestle_tokenizer* tokenizer, const int32_t* ids, size_t count,
                                int keep_special_tokens, char* text, size_t capacity, size_t* text_size) {
  return status_of([&] {
    size_t& size = output(text_size, "text_size");
    const std::string decoded =
        find(tokenizer)->decode(array_at(ids, count, "ids"), keep_special_tokens != 0);
    size = decoded.size();
    require_capacity(text, capacity, size + 1, "text");
    std::copy_n(decoded.c_str(), size + 1, text);
  });
}
