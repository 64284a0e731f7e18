#include "text/tokenizer/tokenizer.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "text/tokenizer/pipeline.hpp"
#include "text/tokenizer/unicode.hpp"
#include "text/tokenizer/word_encoder.hpp"

namespace pestle::text {
namespace {

/// Keeps a word's positions within 32 bits.
constexpr std::size_t max_text_bytes = std::size_t{1} << 30;

/// The parts of the sorted `ranges` that lie within `window`, counted from its start, without empty ones.
std::vector<ByteRange> clip(std::span<const ByteRange> ranges, ByteRange window) {
  std::vector<ByteRange> clipped;
  for (const ByteRange& range : ranges_after(ranges, window.begin)) {
    if (range.begin >= window.end) break;
    if (range.begin == range.end) continue;
    clipped.push_back(
        {std::max(range.begin, window.begin) - window.begin, std::min(range.end, window.end) - window.begin});
  }
  return clipped;
}

void require_sorted(std::span<const ByteRange> ranges) {
  std::size_t end = 0;
  for (const ByteRange& range : ranges) {
    if (range.begin < end || range.end < range.begin)
      reject_argument("literal ranges must be sorted and disjoint");
    end = range.end;
  }
}

/// Appends the ids of `text`, and returns how many characters had no token.
std::size_t append_ids(const Tokenizer::Pipeline& pipeline, std::string_view text,
                       std::span<const ByteRange> literal, const MarkupTest& is_markup, std::size_t max_ids,
                       std::vector<TokenId>& ids) {
  // A token that stays text must not come back out of the model.
  const TokenFilter is_reserved = [&](TokenId id) {
    if (!pipeline.token(id, false)) return true;
    const AddedTokens::Entry* added = is_markup ? pipeline.added_tokens.find(id) : nullptr;
    return added != nullptr && added->token.is_reserved(is_markup);
  };
  WordEncoder words(*pipeline.model, literal.empty() ? nullptr : is_reserved,
                    pipeline.pre_tokenizer.leaves_bytes_to_spell(), text.size(), max_ids, ids);
  const SegmentSink pre_tokenize =
      pipeline.pre_tokenizer.connect([&](const Segment& word) { words.encode(word.text); });
  const std::function<void(TokenId)> on_token = [&](TokenId id) {
    ids.push_back(id);
    require_at_most(ids, max_ids);
  };

  const Segment whole{text, text.empty() ? 0 : unicode::next_offset(text, 0)};
  const auto on_raw_text = [&](ByteRange range) {
    Segment segment = whole.slice(range.begin, range.end);
    TrackedText normalized{.lead = segment.lead, .literal = clip(literal, range)};
    if (!pipeline.normalizer.empty()) {
      normalized.text = segment.text;
      pipeline.normalizer.apply(normalized);
      segment = {normalized.text, normalized.lead};
    }
    const auto on_text = [&](ByteRange part) { pre_tokenize(segment.slice(part.begin, part.end)); };
    pipeline.added_tokens.split(AddedTokens::Pass::normalized, segment.text, normalized.literal, is_markup,
                                on_text, on_token);
  };
  pipeline.added_tokens.split(AddedTokens::Pass::raw, text, literal, is_markup, on_raw_text, on_token);
  return words.dropped();
}

}  // namespace

Tokenizer Tokenizer::load(const std::filesystem::path& folder, bool lowercase) {
  Tokenizer tokenizer;
  tokenizer.pipeline_ = std::make_shared<const Pipeline>(Pipeline::read(folder, lowercase));
  return tokenizer;
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (text.size() > max_text_bytes) {
    fail("the text has {} bytes, but at most {} can be tokenized at once; split it", text.size(),
         max_text_bytes);
  }
  utf8::require_valid(text, "the text to tokenize");
  require_sorted(options.literal);

  const std::vector<TemplateSlot>& slots = pipeline_->post_processor.single;
  std::vector<TokenId> ids;
  constexpr std::size_t typical_bytes_per_token = 3;
  ids.reserve(text.size() / typical_bytes_per_token + slots.size());
  std::size_t dropped = 0;
  for (const TemplateSlot& slot : slots) {
    if (slot.id == TemplateSlot::first_text) {
      dropped = append_ids(*pipeline_, text, clip(options.literal, {0, text.size()}), options.is_markup,
                           options.max_ids, ids);
    } else if (options.add_special_tokens) {
      ids.push_back(slot.id);
    }
  }
  require_at_most(ids, options.max_ids);

  if (dropped > 0 && options.observer != nullptr) {
    options.observer->warn(fmt::format(
        "dropped {} {}{} of the text for which the tokenizer has no token", dropped,
        pipeline_->pre_tokenizer.leaves_bytes_to_spell() ? "byte" : "character", dropped == 1 ? "" : "s"));
  }
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool keep_special_tokens) const {
  Decoding decoding(pipeline_->decoder);
  std::string text;
  for (const TokenId id : ids) {
    if (const auto token = pipeline_->token(id, keep_special_tokens)) decoding.push(*token, text);
  }
  decoding.finish(text);
  return text;
}

std::optional<TokenId> Tokenizer::find_token(std::string_view token) const {
  const std::optional<TokenId> added = pipeline_->added_tokens.find(token);
  return added ? added : pipeline_->model->vocabulary().find(token);
}

std::string Tokenizer::token_bytes(TokenId id) const {
  const std::optional<std::string_view> token = pipeline_->token(id, true);
  if (!token) return {};
  return is_special(id) ? std::string(*token) : pipeline_->decoder.bytes_within_text(*token);
}

bool Tokenizer::is_special(TokenId id) const {
  const AddedTokens::Entry* added = pipeline_->added_tokens.find(id);
  return added != nullptr && added->token.special;
}

std::size_t Tokenizer::size() const {
  return std::max(pipeline_->model->vocabulary().id_limit(), pipeline_->added_tokens.id_limit());
}

}  // namespace pestle::text
