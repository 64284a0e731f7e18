#include "text/dialects/budget_filter.hpp"

#include <cstdint>
#include <span>
#include <utility>

namespace pestle::text {
namespace {

class BudgetFilter final : public TokenFilter {
 public:
  BudgetFilter(std::unique_ptr<TokenFilter> inner, int budget, std::vector<TokenId> closing,
               ReplyParser parser, std::shared_ptr<const TokenTable> tokens)
      : inner_(std::move(inner)),
        left_(budget),
        closing_(std::move(closing)),
        parser_(std::move(parser)),
        tokens_(std::move(tokens)) {}

  std::span<const std::uint64_t> allowed() override {
    if (!is_closing()) return inner_ ? inner_->allowed() : std::span<const std::uint64_t>();
    mask_.assign(tokens_->mask_words(), 0);
    allow_token(mask_, closing_[closed_]);
    return mask_;
  }

  void accept(TokenId token) override {
    if (is_closing()) {
      ++closed_;
    } else if (parser_.is_thinking()) {
      --left_;
    }
    ReplyParser::Updates ignored(1);
    parser_.push((*tokens_)[token].bytes, ignored);
    if (inner_) inner_->accept(token);
  }

  bool is_ready() const override { return !inner_ || inner_->is_ready(); }
  void prepare(std::uint64_t round) override {
    if (inner_) inner_->prepare(round);
  }
  Lookahead look_ahead(std::span<const TokenId> guesses) override {
    return inner_ && !parser_.is_thinking() ? inner_->look_ahead(guesses) : Lookahead{};
  }
  bool is_at_fork() const override { return inner_ && !is_closing() && inner_->is_at_fork(); }
  bool steer(TokenId wanted) override { return inner_->steer(wanted); }

 private:
  /// A model that has begun to close its thinking is left to finish.
  bool is_closing() const {
    if (closed_ > 0) return closed_ < closing_.size();
    return left_ <= 0 && parser_.is_thinking() && !parser_.is_in_marker();
  }

  std::unique_ptr<TokenFilter> inner_;
  int left_;
  std::vector<TokenId> closing_;
  std::size_t closed_ = 0;  ///< How many of those have been written.
  ReplyParser parser_;
  std::shared_ptr<const TokenTable> tokens_;
  TokenMask mask_;
};

}  // namespace

std::unique_ptr<TokenFilter> with_thinking_budget(std::unique_ptr<TokenFilter> inner, int budget,
                                                  std::vector<TokenId> closing, ReplyParser parser,
                                                  std::shared_ptr<const TokenTable> tokens) {
  return std::make_unique<BudgetFilter>(std::move(inner), budget, std::move(closing), std::move(parser),
                                        std::move(tokens));
}

}  // namespace pestle::text
