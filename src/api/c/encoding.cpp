#include <algorithm>

#include "api/c/arguments.hpp"
#include "api/c/encoder_options.hpp"
#include "api/c/handles.hpp"
#include "api/c/status.hpp"
#include "api/shared_model.hpp"

using namespace pestle;
using namespace pestle::c;

namespace {

constexpr pestle_encoder_options encoder_defaults{.truncate = 1, .dimensions = PESTLE_DEFAULT};

struct Destination {
  std::string_view name;
  float* values;
  size_t capacity;
  size_t* truncated;
};

using Pass = FunctionRef<Encodings(Encoder&, const EncoderOptions&)>;

void encode(SharedModel& model, ModelKind kind, size_t rows, const pestle_encoder_options* options,
            const Destination& destination, Pass pass) {
  Encoder& encoder = model.encoder(kind);
  const HeldEncoderOptions held(options);
  const EncoderOptions& converted = held.options;
  const auto require_room = [&](size_t floats) {
    require_capacity(destination.values, destination.capacity, floats, destination.name);
  };
  // Before the work, where that can be known.
  if (!converted.dimensions) require_room(rows * encoder.dimensions());
  const Encodings encodings = pass(encoder, converted);
  require_room(encodings.values.size());
  std::ranges::copy(encodings.values, destination.values);
  if (destination.truncated != nullptr) *destination.truncated = encodings.truncated.size();
}

}  // namespace

HeldEncoderOptions::HeldEncoderOptions(const pestle_encoder_options* given) {
  const pestle_encoder_options whole = read_options(given, encoder_defaults);
  cancel = find_if_given(whole.cancel);
  options = {.truncate = whole.truncate != 0,
             .dimensions = unless_default(whole.dimensions),
             .cancel = cancel.get()};
  if (whole.prefix != nullptr) options.prefix = whole.prefix;
  if (whole.input_type != nullptr) options.input_type = whole.input_type;
}

pestle_status pestle_encoder_options_init(pestle_encoder_options* options, size_t size) {
  return status_of([&] { write_defaults(encoder_defaults, options, size); });
}

pestle_status pestle_embed(pestle_model* model, const char* const* texts, size_t count,
                           const pestle_encoder_options* options, float* values, size_t capacity,
                           size_t* truncated) {
  return status_of([&] {
    encode(*find(model), ModelKind::embedder, count, options, {"values", values, capacity, truncated},
           [&](Encoder& encoder, const EncoderOptions& converted) {
             return encoder.embed(texts_at(texts, count, "texts"), converted);
           });
  });
}

pestle_status pestle_rerank(pestle_model* model, const char* query, const char* const* documents,
                            size_t count, const pestle_encoder_options* options, float* scores,
                            size_t capacity, size_t* truncated) {
  return status_of([&] {
    encode(*find(model), ModelKind::reranker, count, options, {"scores", scores, capacity, truncated},
           [&](Encoder& encoder, const EncoderOptions& converted) {
             return encoder.rerank(text_at(query, "query"), texts_at(documents, count, "documents"),
                                   converted);
           });
  });
}
