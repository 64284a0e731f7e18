#include "requests/encoding.hpp"

#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "ir/operands.hpp"
#include "loading/loaded_encoder.hpp"
#include "requests/labelling.hpp"

namespace pestle {
namespace {

void require_kind(const models::EncoderGraph& graph, const EncoderInputs& inputs,
                  const EncoderOptions& options) {
  const bool embeds = graph.kind == ModelKind::embedder;
  const bool labels_tokens = graph.kind == ModelKind::token_classifier;
  if (inputs.classifies ? graph.classes.names.empty() : inputs.query ? embeds || labels_tokens : !embeds) {
    const bool reranks = graph.kind == ModelKind::reranker;
    reject_argument("this is {}, which cannot {}; use it to {}",
                    embeds    ? "an embedding model"
                    : reranks ? "a cross-encoder"
                              : "a classifier",
                    inputs.classifies ? "classify"
                    : inputs.query    ? "rerank"
                                      : "embed",
                    embeds    ? "embed"
                    : reranks ? "rerank"
                              : "classify");
  }
  if (options.prefix && inputs.classifies) reject_argument("a classifier takes no prefix");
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

bool can_serve(ModelKind kind, ModelKind wanted) {
  // A cross-encoder is a sequence classifier too, which reads a pair.
  if (wanted == ModelKind::reranker && kind == ModelKind::classifier) return true;
  const bool may_classify = kind == ModelKind::token_classifier || kind == ModelKind::reranker;
  return kind == wanted || (wanted == ModelKind::classifier && may_classify);
}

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
      result_{.columns = labels_tokens() ? 0 : options_.dimensions.value_or(encoder.info.dimensions)} {
  require_kind(encoder.graph, inputs, options_);
  const auto& prompts = encoder.graph.text.prompts;
  if (!inputs.token_ids) {
    const std::string& usual = inputs.classifies ? prefix_ : prompts.by_default();
    prefix_ = options_.prefix.value_or(options_.input_type ? prompts.for_type(*options_.input_type) : usual);
  } else if (options_.prefix || (options_.input_type && !prompts.for_type(*options_.input_type).empty())) {
    reject_argument("a prefix cannot go before texts that are tokens already");
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) cost_left_ += cost_of(index);
}

bool Encoding::labels_tokens() const { return encoder_.graph.kind == ModelKind::token_classifier; }

std::int64_t Encoding::cost_of(std::size_t index) const {
  const int context = encoder_.info.context;
  if (inputs_.token_ids) return std::min<std::int64_t>(std::ssize((*inputs_.token_ids)[index]), context);
  return likely_tokens(prefix_.size() + inputs_.query.value_or("").size() + inputs_.texts[index].size(),
                       context);
}

void Encoding::read_shared_text() {
  if (inputs_.query && encoder_.prompts_pairs) {
    pair_prompt_.emplace(encoder_.tokenizer, prefix_, *inputs_.query);
    return;
  }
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
  if (pair_prompt_) return pair_prompt_->with(inputs_.texts[index], context);
  if (labels_tokens()) return encoder_.tokenizer.pipeline.encode_with_offsets(inputs_.texts[index], context);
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

std::int64_t Encoding::first_output_of(const text::EncoderInput& input) const {
  const models::TextSettings& text = encoder_.graph.text;
  if (!text.reads_last_token) return unpooled_;
  std::int64_t last = std::ssize(input.ids) - 1;
  while (last > 0 && input.ids[last] == text.padding_id) --last;
  return last;
}

std::int64_t Encoding::read_rows(std::int64_t room) {
  const WorkWatch watch(is_cancelled_, count_work ? count_work() : nullptr);
  if (!shared_text_ && !pair_prompt_ && !inputs_.token_ids) read_shared_text();
  rows_.clear();
  const std::size_t first = result_.tokens.size();
  std::int64_t cost = 0;
  for (std::size_t index = first; index < inputs_.size() && cost < room && !is_cancelled(); ++index) {
    rows_.push_back({read_input(index)});
    rows_.back().unpooled = first_output_of(rows_.back().input);
    cost += cost_of(index);
  }
  place_rows(first);
  return cost;
}

void Encoding::place_rows(std::size_t first) {
  const auto size_of_row = [&](const EncoderRow& row) -> std::size_t {
    return labels_tokens() ? row.input.ids.size() * encoder_.info.dimensions : result_.columns;
  };
  std::size_t floats = 0;
  for (const EncoderRow& row : rows_) floats += size_of_row(row);
  std::vector<float>& values = labels_tokens() ? token_logits_ : result_.values;
  values.resize(first * result_.columns + floats);
  std::span<float> rest = std::span(values).last(floats);
  for (EncoderRow& row : rows_) {
    row.values = rest.first(size_of_row(row));
    rest = rest.subspan(row.values.size());
  }
}

void Encoding::interpret(const EncoderRow& row, std::size_t index) {
  const models::EncoderGraph& graph = encoder_.graph;
  if (labels_tokens()) {
    result_.labels.push_back(label_spans(graph.classes, row.values, row.input, inputs_.texts[index]));
  } else if (inputs_.classifies) {
    result_.labels.push_back(label_text(graph.classes, row.values));
  } else if (inputs_.query) {
    for (float& value : row.values) value = static_cast<float>(ir::activated(graph.score_activation, value));
  } else if (graph.normalized && options_.dimensions &&
             result_.columns < encoder_.executor->result_columns()) {
    normalize(row.values);
  }
}

void Encoding::keep_rows() {
  for (const EncoderRow& row : rows_) {
    const std::size_t index = result_.tokens.size();
    if (!std::ranges::all_of(row.values, [](float value) { return std::isfinite(value); }))
      throw InputError(index, Error("the result is NaN or infinite; the weights are damaged"));
    interpret(row, index);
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
