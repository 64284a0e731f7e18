#include "api/states.hpp"
#include "requests/encoder_batch.hpp"

namespace pestle {
namespace {

Encodings encode_inputs(LoadedEncoder& encoder, const EncoderInputs& inputs, const EncoderOptions& options) {
  const auto task = std::make_shared<Encoding>(encoder, inputs, options);
  EncoderLoop(encoder).run(task);
  return task->take_result();
}

}  // namespace

ModelKind kind_of(std::string_view model, const Observer& observer) {
  return models::read_kind(find_supported_model(model, observer));
}

Encoder Encoder::load(std::string_view model, const LoadOptions& options) {
  return State::wrap(load_encoder(model, options));
}

Encoder::Encoder(std::unique_ptr<State> state) : state_(std::move(state)) {}
Encoder::Encoder(Encoder&& other) noexcept = default;
Encoder& Encoder::operator=(Encoder&& other) noexcept = default;
Encoder::~Encoder() = default;

ModelKind Encoder::kind() const { return state_->loaded->graph.kind; }
const ModelInfo& Encoder::info() const { return state_->loaded->info; }
int Encoder::dimensions() const { return info().dimensions; }
const std::vector<std::string>& Encoder::classes() const { return state_->loaded->graph.classes.names; }
const Tokenizer& Encoder::tokenizer() const { return state_->tokenizer; }

std::string Encoder::prefix_for(std::string_view input_type) const {
  return state_->loaded->graph.text.prompts.for_type(input_type);
}

Encodings Encoder::embed(std::span<const std::string> texts, const EncoderOptions& options) {
  return encode_inputs(*state_->loaded, {.texts = texts}, options);
}

Encodings Encoder::embed(std::span<const std::vector<TokenId>> texts, const EncoderOptions& options) {
  return encode_inputs(*state_->loaded, {.token_ids = texts}, options);
}

Encodings Encoder::rerank(std::string_view query, std::span<const std::string> documents,
                          const EncoderOptions& options) {
  return encode_inputs(*state_->loaded, {.texts = documents, .query = query}, options);
}

Encodings Encoder::classify(std::span<const std::string> texts, const EncoderOptions& options) {
  return encode_inputs(*state_->loaded, {.texts = texts, .classifies = true}, options);
}

}  // namespace pestle
