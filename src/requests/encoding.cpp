#include "requests/encoding.hpp"

#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "loading/loaded_encoder.hpp"

namespace pestle {
namespace {

void require_kind(const models::EncoderGraph& graph, ModelKind wanted, const EncoderOptions& options) {
  const bool embeds = graph.kind == ModelKind::embedder;
  if (graph.kind != wanted) {
    reject_argument("{}", embeds ? "this is an embedding model, which cannot rerank; use it to embed"
                                 : "this is a cross-encoder, which cannot embed; use it to rerank");
  }
  if (options.input_type && !embeds) reject_argument("an input type is for embeddings, not for scores");
  if (!options.dimensions) return;
  if (!embeds) reject_argument("dimensions is for embeddings, not for scores");
  if (*options.dimensions < 1 || *options.dimensions > graph.dimensions)
    reject_argument("dimensions must be from 1 to {}, not {}", graph.dimensions, *options.dimensions);
}

void normalize(std::span<float> row) {
  double squares = 0;
  for (const double value : row) squares += value * value;
  const double length = std::max(std::sqrt(squares), 1e-12);
  for (float& value : row) value = static_cast<float>(value / length);
}

}  // namespace

InputError::InputError(std::size_t index, const Error& cause)
    : Error(fmt::format("input {}: {}", index, cause.what()), cause.kind()), index_(index), cause_(cause) {}

Error InputError::at(std::string_view place) const {
  return Error(fmt::format("{}: {}", place, cause_.what()), kind());
}

Encoding::Encoding(const LoadedEncoder& encoder, EncoderInputs inputs, EncoderOptions options)
    : Task(inputs.size(), options.cancel),
      encoder_(encoder),
      inputs_(inputs),
      options_(std::move(options)),
      result_{.columns = options_.dimensions.value_or(encoder.info.dimensions)} {
  require_kind(encoder.graph, inputs.query ? ModelKind::reranker : ModelKind::embedder, options_);
  const auto& prompts = encoder.graph.text.prompts;
  if (!inputs.token_ids) {
    prefix_ = options_.prefix.value_or(options_.input_type ? prompts.for_type(*options_.input_type)
                                                           : prompts.by_default());
  } else if (options_.prefix || (options_.input_type && !prompts.for_type(*options_.input_type).empty())) {
    reject_argument("a prefix cannot go before texts that are tokens already");
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) cost_left_ += cost_of(index);
}

std::int64_t Encoding::cost_of(std::size_t index) const {
  const int context = encoder_.info.context;
  if (inputs_.token_ids) return std::min<std::int64_t>(std::ssize((*inputs_.token_ids)[index]), context);
  return likely_tokens(prefix_.size() + inputs_.query.value_or("").size() + inputs_.texts[index].size(),
                       context);
}

void Encoding::read_shared_text() {
  const text::Tokenizer& tokenizer = encoder_.tokenizer.pipeline;
  shared_text_.emplace(tokenizer, prefix_ + std::string(inputs_.query.value_or("")));
  if (encoder_.graph.text.pools_prefix || prefix_.empty()) return;
  // As sentence-transformers counts it: the prefix alone, with the special tokens before it.
  const auto ids_of = [&](const text::SharedText& alone) {
    return alone.followed_by("", encoder_.info.context).ids;
  };
  const std::vector<TokenId> ids = inputs_.query ? ids_of({tokenizer, prefix_}) : ids_of(*shared_text_);
  unpooled_ = std::ssize(ids) - (!ids.empty() && tokenizer.is_special(ids.back()) ? 1 : 0);
}

text::EncoderInput Encoding::tokenize(std::size_t index) const {
  const int context = encoder_.info.context;
  if (inputs_.query) return shared_text_->paired_with(inputs_.texts[index], context);
  if (!inputs_.token_ids) return shared_text_->followed_by(inputs_.texts[index], context);
  const std::vector<TokenId>& ids = (*inputs_.token_ids)[index];
  const auto kept = std::min<std::ptrdiff_t>(std::ssize(ids), context);
  text::EncoderInput input{
      {ids.begin(), ids.begin() + kept}, std::vector<std::int32_t>(kept), kept < std::ssize(ids)};
  // A text that is cut keeps its closing token.
  if (input.truncated && encoder_.tokenizer.pipeline.is_special(ids.back())) input.ids.back() = ids.back();
  return input;
}

text::EncoderInput Encoding::read_input(std::size_t index) const try {
  text::EncoderInput input = tokenize(index);
  if (input.truncated && !options_.truncate) {
    throw Error(fmt::format("it is longer than the context of {} tokens", encoder_.info.context),
                Error::Kind::context_overflow);
  }
  if (input.ids.empty()) reject_argument("it has no tokens");
  for (const TokenId id : input.ids) {
    if (id < 0 || id >= encoder_.info.vocabulary)
      reject_argument("token {} is not in the model's vocabulary of {}", id, encoder_.info.vocabulary);
  }
  if (!encoder_.graph.text.uses_token_types) input.types.assign(input.ids.size(), 0);
  for (const std::int32_t type : input.types) {
    if (type < 0 || type >= encoder_.graph.body.token_types)
      fail("the tokenizer gives the token type {}, but the model has {}", type,
           encoder_.graph.body.token_types);
  }
  return input;
} catch (const Error& error) {
  throw InputError(index, error);
}

std::int64_t Encoding::read_rows(std::int64_t room) {
  const WorkWatch watch(is_cancelled_, count_work ? count_work() : nullptr);
  if (!shared_text_ && !inputs_.token_ids) read_shared_text();
  rows_.clear();
  const std::size_t first = result_.tokens.size();
  std::int64_t cost = 0;
  for (std::size_t index = first; index < inputs_.size() && cost < room && !is_cancelled(); ++index) {
    rows_.push_back({read_input(index), unpooled_});
    cost += cost_of(index);
  }
  result_.values.resize((first + rows_.size()) * result_.columns);
  for (std::size_t row = 0; row < rows_.size(); ++row)
    rows_[row].values = std::span(result_.values).subspan((first + row) * result_.columns, result_.columns);
  return cost;
}

void Encoding::keep_rows() {
  const bool shortens = options_.dimensions && result_.columns < encoder_.executor->result_columns();
  for (const EncoderRow& row : rows_) {
    const std::size_t index = result_.tokens.size();
    if (!std::ranges::all_of(row.values, [](float value) { return std::isfinite(value); }))
      throw InputError(index, Error("the result is NaN or infinite; the weights are damaged"));
    if (shortens && encoder_.graph.normalized) normalize(row.values);
    result_.tokens.push_back(static_cast<int>(row.input.ids.size()));
    if (row.input.truncated) result_.truncated.push_back(static_cast<std::int64_t>(index));
    cost_left_ -= cost_of(index);
    --unfinished_;
  }
}

Encodings Encoding::take_result() {
  throw_if_failed();
  if (is_abandoned_) throw Error("cancelled", Error::Kind::cancelled);
  return std::move(result_);
}

void Encoding::tell_listener() {
  if (listener && ended() && !is_cancelled()) listener(*this);
}

}  // namespace pestle
