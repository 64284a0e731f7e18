// Token masks from a grammar.
#include <algorithm>
#include <bit>
#include <deque>
#include <exception>
#include <list>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/utf8.hpp"
#include "text/grammar/mask_builder.hpp"

namespace pestle::text {
namespace {

/// States and masks are dropped when they have grown by this much for each reply.
constexpr std::size_t cache_bytes_per_reply = std::size_t{4} << 20;
constexpr std::size_t max_cache_bytes = std::size_t{64} << 20;
/// A few tenths of a millisecond.
constexpr std::int64_t work_per_round = 4096;
/// Guesses are followed only through states with so few items, where a step of the matcher is quick.
constexpr std::size_t most_items_ahead = 32;

/// The longest token of a mask, if all the others are starts of it.
std::optional<TokenId> find_forced(const TokenMask& mask, const TokenTable& tokens) {
  std::optional<TokenId> longest;
  for (std::size_t word = 0; word < mask.size(); ++word) {
    for (std::uint64_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      const auto id = static_cast<TokenId>(64 * word + std::countr_zero(bits));
      if (longest && tokens[*longest].bytes.starts_with(tokens[id].bytes)) continue;
      if (longest && !tokens[id].bytes.starts_with(tokens[*longest].bytes)) return std::nullopt;
      longest = id;
    }
  }
  return longest;
}

/// The states and masks of one request's replies, each of which is computed once for all of them.
class SharedMasks {
 public:
  /// Where one reply is.
  struct Place {
    Matcher::State state = Matcher::dead;
    std::vector<TokenId> unread;  ///< The tokens that it has taken since `state`.
    /// Null while it is in `waiting_`.
    std::shared_ptr<const TokenMask> mask;
  };
  using Reply = std::list<Place>::iterator;

  SharedMasks(std::shared_ptr<const Grammar::Graph> graph, std::shared_ptr<const TokenTable> tokens)
      : graph_(std::move(graph)), tokens_(std::move(tokens)), start_(matcher_.start(*graph_->root)) {}

  Reply join() { return waiting_.emplace_back(places_.insert(places_.end(), {.state = start_})); }

  void leave(Reply reply) {
    if (!waiting_.empty() && waiting_.front() == reply) builder_.reset();
    std::erase(waiting_, reply);
    places_.erase(reply);
  }

  void accept(Reply reply, TokenId id) {
    reply->unread.push_back(id);
    if (std::exchange(reply->mask, nullptr)) waiting_.push_back(reply);
  }

  const TokenMask& mask_of(Reply reply) {
    while (!reply->mask) {
      if (failure_) std::rethrow_exception(failure_);
      work(max_work_per_mask);
    }
    return *reply->mask;
  }

  /// The mask after some more tokens, if it is known or takes little work. A right guess then finds it ready.
  std::shared_ptr<const TokenMask> mask_after(Reply reply, std::span<const TokenId> guesses) {
    if (!waiting_.empty() || failure_) return nullptr;
    if (guesses.empty()) return reply->mask;
    const auto scout = places_.insert(places_.end(), {.state = reply->state});
    waiting_.push_back(scout);
    const auto is_simple = [&] {
      return !failure_ && scout->state != Matcher::dead &&
             matcher_.position(scout->state).items.size() <= most_items_ahead;
    };
    for (; !guesses.empty() && is_simple(); guesses = guesses.subspan(1)) {
      scout->unread = {guesses.front()};
      work(work_per_round);
    }
    for (std::int64_t left = work_per_round; left > 0 && !scout->mask && is_simple();)
      left -= static_cast<std::int64_t>(work(left));
    std::shared_ptr<const TokenMask> mask = scout->mask;
    leave(scout);
    return mask;
  }

  const TokenTable& tokens() const { return *tokens_; }

  /// The replies are ready together, so that they stay in one batch.
  bool are_ready() const { return waiting_.empty() || failure_; }

  /// A piece of work that overruns its round is paid for in the next ones.
  void prepare(std::uint64_t round) {
    if (std::exchange(round_, round) != round) credit_ = std::min<std::int64_t>(credit_, 0) + work_per_round;
    while (credit_ > 0 && !are_ready()) credit_ -= static_cast<std::int64_t>(work(credit_));
  }

 private:
  /// Does a piece of what the first waiting reply needs, and returns about how many steps that took.
  std::size_t work(std::size_t steps) {
    try {
      Place& place = *waiting_.front();
      if (builder_) return build(steps);
      if (!place.unread.empty()) return read_tokens(place);
      if (const auto known = masks_.find(place.state); known != masks_.end()) {
        place.mask = known->second;
        waiting_.pop_front();
        return 1;
      }
      trim_cache();
      matcher_.limit_work(max_work_per_mask);
      builder_.emplace(matcher_, *tokens_, place.state);
    } catch (const std::exception&) {
      // The matcher was stopped halfway, and is of no use to any reply.
      failure_ = std::current_exception();
    }
    return 1;
  }

  std::size_t build(std::size_t steps) {
    const std::size_t before = matcher_.work_left();
    const std::size_t other_steps = builder_->advance(steps);
    if (builder_->is_done()) {
      masks_.emplace(builder_->state(), std::make_shared<const TokenMask>(builder_->take_mask()));
      builder_.reset();
    }
    return other_steps + (before - matcher_.work_left());
  }

  std::size_t read_tokens(Place& place) {
    std::size_t steps = 0;
    for (const TokenId id : place.unread) {
      matcher_.limit_work(max_work_per_mask);
      place.state = state_after(place.state, id);
      steps += max_work_per_mask - matcher_.work_left();
    }
    place.unread.clear();
    return steps;
  }

  Matcher::State state_after(Matcher::State state, TokenId id) {
    if (std::ranges::count(tokens_->end_ids(), id) > 0) return matcher_.state_of({.is_complete = true});
    const TokenTable::Token& token = (*tokens_)[id];
    if (token.is_special) return matcher_.next_special(state, token.bytes);
    for (const char byte : token.bytes) state = matcher_.next(state, byte);
    return state;
  }

  void trim_cache() {
    const std::size_t mask_bytes = masks_.size() * tokens_->mask_words() * sizeof(std::uint64_t);
    const std::size_t room = std::min(places_.size() * cache_bytes_per_reply, max_cache_bytes);
    if (matcher_.bytes() + mask_bytes <= kept_bytes_ + room) return;
    std::vector<Matcher::State*> states{&start_};
    for (Place& place : places_) states.push_back(&place.state);
    matcher_.keep_only(states);
    kept_bytes_ = matcher_.bytes();
    masks_.clear();
    for (const Place& place : places_) {
      if (place.mask) masks_.emplace(place.state, place.mask);
    }
  }

  std::shared_ptr<const Grammar::Graph> graph_;
  std::shared_ptr<const TokenTable> tokens_;
  Matcher matcher_;
  Matcher::State start_;
  std::unordered_map<Matcher::State, std::shared_ptr<const TokenMask>> masks_;
  /// What the replies' own nesting took when the cache was last dropped.
  std::size_t kept_bytes_ = 0;
  std::list<Place> places_;
  std::deque<Reply> waiting_;
  std::optional<MaskBuilder> builder_;  ///< For the first that waits.
  std::exception_ptr failure_;
  std::optional<std::uint64_t> round_;
  std::int64_t credit_ = 0;  ///< The steps that are left of the round.
};

class GrammarFilter final : public TokenFilter {
 public:
  explicit GrammarFilter(std::shared_ptr<SharedMasks> masks)
      : masks_(std::move(masks)), reply_(masks_->join()) {}
  GrammarFilter(const GrammarFilter&) = delete;
  GrammarFilter& operator=(const GrammarFilter&) = delete;
  ~GrammarFilter() override { masks_->leave(reply_); }

  std::span<const std::uint64_t> allowed() override { return masks_->mask_of(reply_); }
  void accept(TokenId id) override { masks_->accept(reply_, id); }
  Lookahead look_ahead(std::span<const TokenId> guesses) override {
    ahead_ = masks_->mask_after(reply_, guesses);
    return ahead_ ? Lookahead{*ahead_, find_forced(*ahead_, masks_->tokens())} : Lookahead{};
  }
  bool is_ready() const override { return masks_->are_ready(); }
  void prepare(std::uint64_t round) override { masks_->prepare(round); }

 private:
  std::shared_ptr<SharedMasks> masks_;
  SharedMasks::Reply reply_;
  std::shared_ptr<const TokenMask> ahead_;
};

}  // namespace

Grammar::FilterMaker Grammar::filters(std::shared_ptr<const TokenTable> tokens) const {
  if (tokens->end_ids().empty())
    reject_argument("structured output needs an end token, and the model has none");
  for (const char32_t character : graph_->alphabet) {
    if (tokens->can_spell(character)) continue;
    std::string text;
    utf8::append(text, character);
    reject_argument("structured output needs '{}' (U+{:04X}), and the model has no token for it", text,
                    static_cast<std::uint32_t>(character));
  }
  return [masks = std::make_shared<SharedMasks>(graph_, std::move(tokens))] {
    return std::make_unique<GrammarFilter>(masks);
  };
}

std::unique_ptr<TokenFilter> Grammar::filter(std::shared_ptr<const TokenTable> tokens) const {
  return filters(std::move(tokens))();
}

bool Grammar::contains(std::string_view text) const {
  Matcher matcher;
  matcher.limit_work(max_work_per_mask);
  Matcher::State state = matcher.start(*graph_->root);
  for (const char byte : text) state = matcher.next(state, static_cast<std::uint8_t>(byte));
  return matcher.position(state).is_complete;
}

}  // namespace pestle::text
