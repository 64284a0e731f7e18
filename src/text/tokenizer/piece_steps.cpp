#include "text/tokenizer/piece_steps.hpp"

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {

Json replace_step(const char* kind, std::string_view pattern, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

Json metaspace_step(std::string_view scheme, bool splits) {
  return {{"type", "Metaspace"}, {"replacement", space_mark}, {"prepend_scheme", scheme}, {"split", splits}};
}

std::vector<Json> piece_decoders(bool byte_fallback, bool has_prefix) {
  std::vector<Json> steps;
  steps.push_back(replace_step("String", space_mark, " "));
  if (byte_fallback) steps.push_back({{"type", "ByteFallback"}});
  steps.push_back({{"type", "Fuse"}});
  if (has_prefix) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return steps;
}

std::unique_ptr<const Model> bpe_of_pieces(Vocabulary vocabulary, std::span<const TokenId> ranked,
                                           BpeOptions options, const std::string& place) {
  std::vector<bool> is_ranked(vocabulary.id_limit());
  for (const TokenId id : ranked) is_ranked[id] = true;
  std::vector<Merge> merges;
  for (const TokenId id : ranked) {
    const std::string_view text = vocabulary.token(id).value_or("");
    if (text.empty()) continue;
    for (std::size_t cut = unicode::next_offset(text, 0); cut < text.size();
         cut = unicode::next_offset(text, cut)) {
      const std::optional<TokenId> left = vocabulary.find(text.substr(0, cut));
      if (!left || !is_ranked[*left]) continue;
      const std::optional<TokenId> right = vocabulary.find(text.substr(cut));
      if (right && is_ranked[*right]) merges.push_back({*left, *right, id});
    }
  }
  options.fuse_unknown = true;
  return make_bpe(std::move(vocabulary), std::move(merges), std::move(options), place);
}

}  // namespace pestle::text
