#include "text/dialects/fork_filter.hpp"

#include <cstdint>
#include <span>
#include <utility>

namespace pestle::text {
namespace {

class ForkFilter final : public TokenFilter {
 public:
  ForkFilter(std::unique_ptr<TokenFilter> calls, std::unique_ptr<TokenFilter> answer, ReplyParser parser,
             std::shared_ptr<const TokenTable> tokens)
      : calls_(std::move(calls)),
        answer_(std::move(answer)),
        tokens_(std::move(tokens)),
        parser_(std::move(parser)) {}

  bool is_at_fork() const override { return calls_ && answer_; }

  bool steer(TokenId wanted) override {
    if (begins_call(wanted)) {
      answer_.reset();
      return lets_through(*calls_, wanted);
    }
    const bool may_answer = lets_through(*answer_, wanted);
    if (!lets_through(*calls_, wanted)) {
      calls_.reset();
      return may_answer;
    }
    if (!may_answer) answer_.reset();
    return true;
  }

  std::span<const std::uint64_t> allowed() override { return (answer_ ? answer_ : calls_)->allowed(); }

  Lookahead look_ahead(std::span<const TokenId> guesses) override {
    return is_at_fork() ? Lookahead{} : (answer_ ? answer_ : calls_)->look_ahead(guesses);
  }

  void accept(TokenId token) override {
    if (calls_) calls_->accept(token);
    if (answer_) answer_->accept(token);
  }

  bool is_ready() const override {
    return (!calls_ || calls_->is_ready()) && (!answer_ || answer_->is_ready());
  }

  void prepare(std::uint64_t round) override {
    if (calls_) calls_->prepare(round);
    if (answer_) answer_->prepare(round);
  }

 private:
  /// While the fork lasts, every token that is wanted is taken, so the parser reads the reply itself.
  bool begins_call(TokenId wanted) {
    ReplyParser::Updates ignored(1);
    parser_.push((*tokens_)[wanted].bytes, ignored);
    return parser_.has_begun_call();
  }

  // Each is null once the reply has gone the other way.
  std::unique_ptr<TokenFilter> calls_;
  std::unique_ptr<TokenFilter> answer_;
  std::shared_ptr<const TokenTable> tokens_;
  ReplyParser parser_;
};

}  // namespace

bool lets_through(TokenFilter& filter, TokenId token) {
  const std::span<const std::uint64_t> mask = filter.allowed();
  return mask.empty() || (mask[token / 64] >> (token % 64) & 1) != 0;
}

std::unique_ptr<TokenFilter> calls_or_answer(std::unique_ptr<TokenFilter> calls,
                                             std::unique_ptr<TokenFilter> answer, ReplyParser parser,
                                             std::shared_ptr<const TokenTable> tokens) {
  return std::make_unique<ForkFilter>(std::move(calls), std::move(answer), std::move(parser),
                                      std::move(tokens));
}

}  // namespace pestle::text
