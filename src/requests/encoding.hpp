// A request for embeddings, scores or labels, as a task of the request loop.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/work_watch.hpp"
#include "pestle/encoder.hpp"
#include "requests/encoder_steps.hpp"
#include "requests/pair_prompt.hpp"
#include "requests/task.hpp"
#include "text/tokenizer/shared_text.hpp"

namespace pestle {

/// What it refers to must outlive the task.
struct EncoderInputs {
  std::span<const std::string> texts;
  std::optional<std::span<const std::vector<TokenId>>> token_ids;  ///< In place of `texts`.
  std::optional<std::string_view> query;                           ///< Makes the texts documents to score.
  bool classifies = false;

  std::size_t size() const { return token_ids ? token_ids->size() : texts.size(); }
};

/// Whether a model of that kind may do the work of the `wanted` kind.
bool can_serve(ModelKind kind, ModelKind wanted);

/// The fault of one input. A front that calls inputs by other names can rephrase it.
class InputError : public Error {
 public:
  InputError(std::size_t index, const Error& cause);

  std::size_t index() const { return index_; }
  Error at(std::string_view place) const;

 private:
  std::size_t index_;
  Error cause_;
};

/// A guess at the tokens that an encoder reads of a text, good enough to size a batch by.
inline std::int64_t likely_tokens(std::size_t bytes, int context) {
  return std::min<std::int64_t>(static_cast<std::int64_t>(bytes / 4) + 2, context);
}

/// Its parts are its inputs. A turn tokenizes only those that it runs.
class Encoding final : public Task {
 public:
  /// Throws if the model cannot do what is asked.
  Encoding(const LoadedEncoder& encoder, EncoderInputs inputs, EncoderOptions options);

  const EncoderInputs& inputs() const { return inputs_; }
  /// About how many tokens are still to be read.
  std::int64_t cost_left() const { return cost_left_; }
  /// Once it has ended. Throws if it failed or was cancelled.
  Encodings take_result();

  /// Tokenizes the next inputs as `rows`, until they cost `room` or more. Returns their cost.
  std::int64_t read_rows(std::int64_t room);
  std::span<const EncoderRow> rows() const { return rows_; }
  /// Once the rows have run.
  void keep_rows();

  /// Hears of the end, unless the task was cancelled. It may be empty.
  std::function<void(Encoding&)> listener;
  /// Gives what decides how much memory tokenizing may take. It may be empty.
  std::function<MemoryTest()> count_work;

 protected:
  void tell_listener() override;

 private:
  std::int64_t cost_of(std::size_t index) const;
  void read_shared_text();
  text::EncoderInput tokenize(std::size_t index) const;
  text::EncoderInput read_input(std::size_t index) const;
  bool labels_tokens() const;
  std::int64_t first_output_of(const text::EncoderInput& input) const;
  void place_rows(std::size_t first);
  void interpret(const EncoderRow& row, std::size_t index);

  const LoadedEncoder& encoder_;
  EncoderInputs inputs_;
  EncoderOptions options_;
  std::string prefix_;
  std::optional<text::SharedText> shared_text_;  ///< The prefix and the query.
  std::optional<PairPrompt> pair_prompt_;        ///< In its place.
  std::int64_t unpooled_ = 0;
  std::int64_t cost_left_ = 0;
  std::vector<EncoderRow> rows_;
  std::vector<float> token_logits_;  ///< Of the rows.
  Encodings result_;
};

}  // namespace pestle
