#include "text/tokenizer/unigram.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/work_watch.hpp"
#include "text/tokenizer/byte_tokens.hpp"
#include "text/tokenizer/prefix_finder.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

/// How much worse than the worst token a character without one scores.
constexpr double unknown_penalty = 10;
constexpr TokenId no_unknown_id = -1;

/// The reference reads a decimal by rounding its digits to a double and then dividing, which is often one
/// bit off. That bit settles ties, as between "==" "=" and "=" "==".
double as_the_reference_reads(double score) {
  constexpr int largest_exact_power = 22;
  std::array<char, 32> text{};
  const char* end =
      std::to_chars(text.begin(), text.end(), std::abs(score), std::chars_format::scientific).ptr;
  const char* at = text.data();
  std::uint64_t digits = 0;
  int decimals = -1;
  for (; *at != 'e'; ++at) {
    if (*at == '.') continue;
    digits = digits * 10 + (*at - '0');
    ++decimals;
  }
  int exponent = 0;
  std::from_chars(at + 2, end, exponent);
  decimals += at[1] == '-' ? exponent : -exponent;
  if (decimals <= 0 || decimals > largest_exact_power) return score;
  double divisor = 1;
  while (decimals-- > 0) divisor *= 10;
  return std::copysign(static_cast<double>(digits) / divisor, score);
}

class Unigram final : public Model {
 public:
  Unigram(Vocabulary vocabulary, std::vector<double> scores, const UnigramOptions& options, std::string place)
      : place_(std::move(place)),
        vocabulary_(std::move(vocabulary)),
        scores_(std::move(scores)),
        unknown_id_(options.unknown_id.value_or(no_unknown_id)),
        unknown_score_(std::ranges::min(scores_) - unknown_penalty),
        byte_tokens_(vocabulary_, options.byte_fallback) {}

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::size_t size() const override { return scores_.size(); }
  std::unique_ptr<Encoder> encoder(TokenFilter is_reserved, std::size_t /*max_ids*/) const override {
    return std::make_unique<UnigramEncoder>(*this, std::move(is_reserved));
  }

 private:
  class UnigramEncoder final : public Encoder {
   public:
    UnigramEncoder(const Unigram& model, TokenFilter is_reserved)
        : model_(model), is_reserved_(std::move(is_reserved)) {}

    std::size_t encode(std::string_view word, std::vector<TokenId>& ids) override {
      const std::optional<TokenId> whole = is_reserved_ ? std::nullopt : model_.vocabulary_.find(word);
      if (whole && model_.stays_whole_[*whole].load(std::memory_order_relaxed)) {
        ids.push_back(*whole);
        return 0;
      }
      find_best_cuts(word);
      if (whole && best_.back().size == word.size())
        model_.stays_whole_[*whole].store(true, std::memory_order_relaxed);
      const auto first = static_cast<std::ptrdiff_t>(ids.size());
      for (std::size_t end = word.size(), begin = end; end > 0; end = begin) {
        while (begin > 0 && best_[begin].id == model_.unknown_id_) begin -= best_[begin].size;
        if (begin < end) {
          append_unknown_reversed(word.substr(begin, end - begin), ids);
        } else {
          ids.push_back(best_[end].id);
          begin -= best_[end].size;
        }
      }
      std::reverse(ids.begin() + first, ids.end());
      return 0;
    }

   private:
    /// The best way to cut a start of the word: its score, and its last token.
    struct Cut {
      double score = 0;
      std::uint32_t size = 0;
      TokenId id = 0;
    };

    /// Viterbi's search. Of two cuts with one score, that with the longer last token wins.
    void find_best_cuts(std::string_view word) {
      check_work(word.size() * sizeof(Cut));
      best_.assign(word.size() + 1, {});
      for (std::size_t begin = 0, end = 0; begin < word.size(); begin = end) {
        check_work();
        end = unicode::next_offset(word, begin);
        const auto offer = [&, so_far = best_[begin].score](std::size_t size, TokenId id, double score) {
          Cut& cut = best_[begin + size];
          if (cut.size == 0 || so_far + score > cut.score)
            cut = {so_far + score, static_cast<std::uint32_t>(size), id};
        };
        bool is_known = false;
        model_.finder_.for_each(word.substr(begin), [&](std::size_t size, TokenId id) {
          if (is_reserved(id)) return;
          is_known = is_known || size == end - begin;
          offer(size, id, model_.scores_[id]);
        });
        if (!is_known) offer(end - begin, model_.unknown_id_, model_.unknown_score_);
      }
    }

    /// Neighbouring unknown characters count as one piece.
    void append_unknown_reversed(std::string_view piece, std::vector<TokenId>& ids) const {
      const auto first = static_cast<std::ptrdiff_t>(ids.size());
      if (const auto id = model_.vocabulary_.find(piece); id && !is_reserved(*id)) {
        ids.push_back(*id);
      } else if (model_.byte_tokens_.append(piece, ids)) {
        std::reverse(ids.begin() + first, ids.end());
      } else if (model_.unknown_id_ != no_unknown_id) {
        ids.push_back(model_.unknown_id_);
      } else {
        fail("{}: the text has a character with no token, and there is no unk_id", model_.place_);
      }
    }

    bool is_reserved(TokenId id) const { return is_reserved_ && is_reserved_(id); }

    const Unigram& model_;
    TokenFilter is_reserved_;
    /// By where the start ends, in bytes.
    std::vector<Cut> best_;
  };

  std::string place_;
  Vocabulary vocabulary_;
  PrefixFinder finder_{vocabulary_};
  std::vector<double> scores_;
  TokenId unknown_id_;
  double unknown_score_;
  ByteTokens byte_tokens_;
  /// The tokens that have proved to be their own best cut, as most common words are.
  mutable std::vector<std::atomic<bool>> stays_whole_ = std::vector<std::atomic<bool>>(scores_.size());
};

}  // namespace

std::unique_ptr<const Model> make_unigram(std::span<const std::string_view> tokens,
                                          std::vector<double> scores, const UnigramOptions& options,
                                          std::string place) {
  if (options.via_decimals) std::ranges::transform(scores, scores.begin(), as_the_reference_reads);
  return std::make_unique<Unigram>(Vocabulary(tokens), std::move(scores), options, std::move(place));
}

std::unique_ptr<const Model> read_unigram(const Field& model) {
  const Field pieces = model["vocab"];
  std::vector<std::string_view> tokens;
  std::vector<double> scores;
  tokens.reserve(pieces.size());
  scores.reserve(pieces.size());
  pieces.for_each_scored_token([&](std::string_view token, double score) {
    tokens.push_back(token);
    scores.push_back(score);
  });
  if (tokens.empty()) pieces.reject("must not be empty");

  const std::optional<Field> unknown = model.find("unk_id");
  if (unknown && unknown->count() >= tokens.size())
    unknown->reject(fmt::format("must be less than {}, the size of the vocabulary", tokens.size()));
  const UnigramOptions options{.unknown_id = unknown ? std::optional(unknown->id()) : std::nullopt,
                               .byte_fallback = model.flag("byte_fallback", false),
                               .via_decimals = true};
  return make_unigram(tokens, std::move(scores), options, model.place());
}

}  // namespace pestle::text
