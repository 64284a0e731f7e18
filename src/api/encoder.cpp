// From texts to the tokens that an encoder reads.
#include "base/error.hpp"
#include "loading/encoder_state.hpp"

namespace pestle {
namespace {

void require_kind(const Encoder::State& state, ModelKind wanted, const EncoderOptions& options) {
  const bool embeds = state.graph.kind == ModelKind::embedder;
  if (state.graph.kind != wanted) {
    reject_argument("{}", embeds ? "this is an embedding model, which cannot rerank; use it to embed"
                                 : "this is a cross-encoder, which cannot embed; use it to rerank");
  }
  if (options.input_type && !embeds) reject_argument("an input type is for embeddings, not for scores");
  if (!options.dimensions) return;
  if (!embeds) reject_argument("dimensions is for embeddings, not for scores");
  if (*options.dimensions < 1 || *options.dimensions > state.graph.dimensions)
    reject_argument("dimensions must be from 1 to {}, not {}", state.graph.dimensions, *options.dimensions);
}

/// Calls `read(index)` for each input. An error says which one it is about.
std::vector<text::EncoderInput> read_inputs(std::size_t count, const Encoder::State& state,
                                            const EncoderOptions& options, const auto& read) {
  std::vector<text::EncoderInput> inputs;
  inputs.reserve(count);
  while (inputs.size() < count) {
    Observer{.cancel = options.cancel}.throw_if_cancelled();
    try {
      text::EncoderInput input = read(inputs.size());
      if (input.truncated && !options.truncate) {
        throw Error(fmt::format("it is longer than the context of {} tokens", state.info.context),
                    Error::Kind::context_overflow);
      }
      if (input.ids.empty()) reject_argument("it has no tokens");
      for (const TokenId id : input.ids) {
        if (id < 0 || id >= state.info.vocabulary)
          reject_argument("token {} is not in the model's vocabulary of {}", id, state.info.vocabulary);
      }
      if (!state.graph.text.uses_token_types) input.types.assign(input.ids.size(), 0);
      for (const std::int32_t type : input.types) {
        if (type < 0 || type >= state.graph.body.token_types)
          fail("the tokenizer gives the token type {}, but the model has {}", type,
               state.graph.body.token_types);
      }
      inputs.push_back(std::move(input));
    } catch (const Error& error) {
      throw Error(fmt::format("input {}: {}", inputs.size(), error.what()), error.kind());
    }
  }
  return inputs;
}

std::shared_ptr<const text::SharedText> tokenize_once(Encoder::State& state, std::string text) {
  return state.recent_texts.tokenized(state.tokenizer.state().tokenizer, std::move(text));
}

/// As sentence-transformers counts it: the prefix alone, with the special tokens before it.
std::int64_t count_unpooled(Encoder::State& state, const std::string& prefix) {
  if (state.graph.text.pools_prefix || prefix.empty()) return 0;
  const text::Tokenizer& tokenizer = state.tokenizer.state().tokenizer;
  const std::vector<TokenId> ids = tokenize_once(state, prefix)->followed_by("", state.info.context).ids;
  return std::ssize(ids) - (!ids.empty() && tokenizer.is_special(ids.back()) ? 1 : 0);
}

}  // namespace

Encoder::Encoder(std::unique_ptr<State> state) : state_(std::move(state)) {}
Encoder::Encoder(Encoder&& other) noexcept = default;
Encoder& Encoder::operator=(Encoder&& other) noexcept = default;
Encoder::~Encoder() = default;

ModelKind Encoder::kind() const { return state_->graph.kind; }
const ModelInfo& Encoder::info() const { return state_->info; }
int Encoder::dimensions() const { return info().dimensions; }
const Tokenizer& Encoder::tokenizer() const { return state_->tokenizer; }

std::string Encoder::prefix_for(std::string_view input_type) const {
  return state_->graph.text.prompts.for_type(input_type);
}

Encodings Encoder::embed(std::span<const std::string> texts, const EncoderOptions& options) {
  require_kind(*state_, ModelKind::embedder, options);
  const std::string prefix = options.prefix.value_or(
      options.input_type ? prefix_for(*options.input_type) : state_->graph.text.prompts.by_default());
  const auto start = tokenize_once(*state_, prefix);
  const auto inputs = read_inputs(texts.size(), *state_, options, [&](std::size_t index) {
    return start->followed_by(texts[index], info().context);
  });
  return state_->run(inputs, count_unpooled(*state_, prefix), options);
}

Encodings Encoder::embed(std::span<const std::vector<TokenId>> texts, const EncoderOptions& options) {
  require_kind(*state_, ModelKind::embedder, options);
  if (options.prefix || (options.input_type && !prefix_for(*options.input_type).empty()))
    reject_argument("a prefix cannot go before texts that are tokens already");
  const auto inputs = read_inputs(texts.size(), *state_, options, [&](std::size_t index) {
    const std::vector<TokenId>& ids = texts[index];
    const auto kept = std::min<std::ptrdiff_t>(std::ssize(ids), info().context);
    text::EncoderInput input{
        {ids.begin(), ids.begin() + kept}, std::vector<std::int32_t>(kept), kept < std::ssize(ids)};
    // A text that is cut keeps its closing token.
    if (input.truncated && tokenizer().is_special(ids.back())) input.ids.back() = ids.back();
    return input;
  });
  return state_->run(inputs, 0, options);
}

Encodings Encoder::rerank(std::string_view query, std::span<const std::string> documents,
                          const EncoderOptions& options) {
  require_kind(*state_, ModelKind::reranker, options);
  const std::string prefix = options.prefix.value_or(state_->graph.text.prompts.by_default());
  const auto first = tokenize_once(*state_, prefix + std::string(query));
  const auto inputs = read_inputs(documents.size(), *state_, options, [&](std::size_t index) {
    return first->paired_with(documents[index], info().context);
  });
  return state_->run(inputs, count_unpooled(*state_, prefix), options);
}

}  // namespace pestle
