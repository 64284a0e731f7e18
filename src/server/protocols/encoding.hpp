// The routes of encoders. Each reads its request, which may throw a `Refusal`, and answers later.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/encoder_worker.hpp"
#include "server/protocols/answer.hpp"
#include "server/protocols/field.hpp"

namespace pestle::server {

namespace limits {
inline constexpr std::size_t embedding_inputs = 2048;
inline constexpr std::size_t documents = 16384;
/// Of a prefix or a query, which goes with every input.
inline constexpr std::size_t repeated_bytes = std::size_t{256} << 10;
}  // namespace limits

struct EncoderRequest {
  /// One of these two has the inputs.
  std::vector<std::string> texts;
  std::vector<std::vector<TokenId>> token_ids;
  std::optional<std::string> query;  ///< Makes the texts documents to score.
  EncoderOptions options;
  bool classifies = false;
};

struct EncoderOrder {
  EncoderRequest request;
  /// The fields of the answer that are the route's own.
  std::function<JsonFields(const EncoderRequest&, const Encodings&)> describe;
};

/// Submits the order, and answers when it is done. If it throws, nothing has been sent.
void answer(EncoderOrder order, const Lease& served, const Call& call);

// What those routes share.

EncoderOptions read_encoder_options(const Field& body, const ServedModel& served);
const std::string& read_repeated_text(const Field& text);
/// The size of `list`, which must be from 1 to `most`.
std::size_t count_inputs(const Field& list, std::size_t most);
/// A string, or an array of them.
std::vector<std::string> read_texts(const Field& input);

}  // namespace pestle::server
