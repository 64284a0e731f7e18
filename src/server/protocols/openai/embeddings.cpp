#include <algorithm>
#include <bit>

#include "server/protocols/openai/orders.hpp"
#include "server/protocols/openai/request_names.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

static_assert(std::endian::native == std::endian::little, "clients expect little-endian floats in Base64");

std::string to_base64(std::span<const std::byte> bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  for (std::size_t begin = 0; begin < bytes.size(); begin += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - begin);
    std::uint32_t group = 0;
    for (std::size_t i = 0; i < count; ++i)
      group |= std::to_integer<std::uint32_t>(bytes[begin + i]) << (16 - 8 * i);
    for (std::size_t i = 0; i < 4; ++i) text += i <= count ? digits[(group >> (18 - 6 * i)) & 63] : '=';
  }
  return text;
}

bool wants_base64(const Field& format) {
  if (!format || format.string() == "float") return false;
  if (format.string() != "base64") format.refuse(R"(must be "float" or "base64")", "unsupported_value");
  return true;
}

std::vector<std::vector<TokenId>> read_token_ids(const Field& input, const ServedModel& served) {
  if (!served.takes_token_ids) {
    input.refuse(
        "holds token ids, which are refused because clients often send another model's. Send text: in "
        "LangChain, "
        "set check_embedding_ctx_length=False. If they are this model's ids, start the server with "
        "--allow-token-ids",
        "unsupported_value");
  }
  if (input.item(0).is_number()) return {input.token_ids(served.info.vocabulary)};
  std::vector<std::vector<TokenId>> rows(count_inputs(input, limits::embedding_inputs));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = input.item(i).token_ids(served.info.vocabulary);
    if (rows[i].empty()) input.item(i).refuse("must not be empty");
  }
  return rows;
}

void read_input(const Field& input, const ServedModel& served, EncoderRequest& request) {
  if (input.is_array() && (input.item(0).is_number() || input.item(0).is_array())) {
    request.token_ids = read_token_ids(input, served);
  } else {
    request.texts = read_texts(input);
  }
}

void read_input_type(const Field& type, const Encoder& encoder, EncoderRequest& request) {
  if (!type || request.options.prefix) return;
  std::string prefix = blaming(type.path(), [&] { return encoder.prefix_for(type.string()); });
  if (!request.texts.empty()) {
    request.options.prefix = std::move(prefix);
  } else if (!prefix.empty()) {
    type.refuse("asks for a prompt, which cannot go before token ids");
  }
}

JsonFields describe(const Encodings& encodings, bool base64) {
  std::vector<JsonText> data;
  data.reserve(encodings.tokens.size());
  for (std::size_t i = 0; i < encodings.tokens.size(); ++i) {
    const std::span<const float> row = encodings.row(i);
    data.push_back(JsonText::object({{"object", "embedding"},
                                     {"index", i},
                                     {"embedding", base64 ? JsonText(to_base64(std::as_bytes(row))) : row}}));
  }
  JsonFields fields{{"object", "list"}};
  fields.emplace_back("data", JsonText::array(data));
  return fields;
}

}  // namespace

EncoderOrder read_embedding_order(const Field& body, const ServedModel& served) {
  check_embedding_names(body);
  EncoderRequest request{.options = read_encoder_options(body, served)};
  request.options.dimensions = body["dimensions"].integer(1, served.worker->encoder().dimensions());
  read_input(body["input"], served, request);
  if (request.options.prefix && request.texts.empty()) body["prefix"].refuse("cannot go before token ids");
  read_input_type(body["input_type"], served.worker->encoder(), request);
  return {std::move(request), [base64 = wants_base64(body["encoding_format"])](
                                  const EncoderRequest& /*request*/, const Encodings& encodings) {
            return describe(encodings, base64);
          }};
}

}  // namespace pestle::server
