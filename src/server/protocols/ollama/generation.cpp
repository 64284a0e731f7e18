#include <algorithm>
#include <climits>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/stopwatch.hpp"
#include "server/protocols/field_names.hpp"
#include "server/protocols/infill.hpp"
#include "server/protocols/ollama/line_writer.hpp"
#include "server/protocols/ollama/routes.hpp"
#include "server/protocols/ollama/times.hpp"
#include "server/protocols/openai/orders.hpp"
#include "text/conversation/chat_messages.hpp"
#include "text/conversation/picture_parts.hpp"

namespace pestle::server::ollama {
namespace {

void check_names(const Field& body, const FieldNames& own) {
  static const FieldNames options{
      .owner = "options",
      .read = {"num_predict", "temperature", "top_k", "top_p", "min_p", "seed", "stop", "repeat_penalty",
               "repeat_last_n", "presence_penalty", "frequency_penalty"},
      // How a model is loaded is for the server's flags to say. The last three count only with mirostat or a
      // penalty.
      .harmless = {"num_ctx", "num_batch", "num_gpu", "num_keep", "num_thread", "main_gpu", "numa",
                   "low_vram", "f16_kv", "use_mmap", "use_mlock", "mirostat_eta", "mirostat_tau",
                   "penalize_newline"},
      .unsupported = {
          {"max_tokens", "", "num_predict"}, {"mirostat", "0"}, {"tfs_z", "1"}, {"typical_p", "1"}}};
  static const FieldNames shared{.read = {"model", "options", "keep_alive"},
                                 .unsupported = {{"logprobs", "false", "/v1/chat/completions"},
                                                 {"top_logprobs", "0", "/v1/chat/completions"},
                                                 {"max_tokens", "", "options.num_predict"},
                                                 {"temperature", "", "options.temperature"}}};
  shared.with(own).check(body);
  options.check(body["options"]);
}

Lease lease_model(const Call& call, const Field& body, ModelKind kind) {
  const std::optional<double> seconds = read_seconds(body["keep_alive"]);
  Lease served = call.model_for(body, kind);
  if (seconds) call.models.keep_for(served->name, *seconds);
  return served;
}

/// That is what a request with nothing to answer asks for.
void load_or_unload(const Call& call, const Field& body, Shape shape) {
  const ModelCard card = call.models.find(body["model"].string_or(""));
  const bool unloads = read_seconds(body["keep_alive"]) == 0.0;
  if (unloads) {
    call.models.keep_for(card.name, 0);
  } else {
    lease_model(call, body, card.kind);
  }
  call.respond(empty_answer(card.name, shape, unloads ? "unload" : "load"));
}

Order read_order(const Field& body, const ServedModel& served) {
  Order order{.stream = body["stream"].boolean().value_or(true)};
  GenerateOptions& options = order.request.options =
      read_generate_options(body["options"], served.info.vocabulary);
  // -1 and -2 both stand for all the room that is left.
  if (const int most = body["options"]["num_predict"].integer(-2, INT_MAX).value_or(-1); most > 0)
    options.max_tokens = most;
  const Field format = body["format"];
  if (format.is_object()) {
    options.json_schema = format.object_text();
  } else if (format.equals(R"("json")")) {
    options.json_schema = R"({"type":"object"})";
  } else if (format && !format.equals(R"("")")) {
    format.refuse("must be json, or a JSON schema");
  }
  return order;
}

void answer_in_lines(Order order, Shape shape, const Lease& served, const Call& call) {
  answer(
      std::move(order), [shape](const Outlet& outlet) { return make_writer(outlet, shape); }, served, call);
}

text::PicturePart read_image(const Field& image) {
  const auto read = image.string().starts_with("data:") ? text::picture_from_url : text::picture_from_base64;
  return read(image.string(), image.path(), "image");
}

/// They come before the text.
void add_images(const Field& images, text::Turn& turn) {
  std::vector<text::Part> parts;
  std::ranges::transform(images.items(), std::back_inserter(parts), read_image);
  turn.parts.insert(turn.parts.begin(), parts.begin(), parts.end());
}

/// They are OpenAI's, but for a few names.
text::Conversation read_messages(const Field& messages) {
  Json request{{"messages", Json::array()}};
  for (const Field& message : messages.items()) {
    Json& own = request["messages"].emplace_back(message.object());
    own["content"] = message["content"].string_or("");
    if (const Field name = message["tool_name"]) own["name"] = name.string();
    own.erase("tool_name");
    own.erase("images");
  }
  text::Conversation conversation = blaming("messages", [&] { return text::read_chat_request(request); });
  for (std::size_t i = 0; i < messages.size(); ++i)
    add_images(messages.item(i)["images"], conversation.turns[i]);
  text::Turn& last = conversation.turns.back();
  conversation.continues = last.role == "assistant" && last.all<text::CallPart>().empty();
  return conversation;
}

void set_prompt(Request& request, const Field& body, const ServedModel& served) {
  const std::string prompt = body["prompt"].string_or("");
  const std::string system = body["system"].string_or("");
  const std::string suffix = body["suffix"].string_or("");
  const bool is_raw = body["raw"].boolean() == true || !served.tokenizer.has_chat_template();
  if ((is_raw || !suffix.empty()) && !body["images"].items().empty())
    body["images"].refuse("needs a chat template, raw to be false, and no suffix");
  if (!suffix.empty()) return add_infill(request, {prompt, suffix}, served, "suffix");
  if (is_raw) {
    if (!system.empty()) body["system"].refuse("needs a chat template, and raw to be false");
    request.prompts = {fitting_prompt(served.info.context, [&](std::size_t most) {
      return blaming("prompt", [&] { return served.tokenizer.encode(prompt, true, most); });
    })};
    return;
  }
  Chat chat;
  if (!system.empty()) chat.add_turn("system").parts = {text::TextPart{system}};
  chat.add_turn("user").parts = {text::TextPart{prompt}};
  add_images(body["images"], chat.conversation.turns.back());
  chat.read_thinking(body);
  set_chat(request, chat, served, "prompt");
}

/// Ollama's have unit length, whatever the model says.
JsonText unit_vectors(const Encodings& encodings) {
  std::vector<JsonText> rows;
  for (std::size_t i = 0; i < encodings.tokens.size(); ++i) {
    std::vector<float> row(encodings.row(i).begin(), encodings.row(i).end());
    const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
    // Those that have it already keep their bits.
    if (length > 0 && std::abs(length - 1) > 1e-5) {
      for (float& value : row) value = static_cast<float>(value / length);
    }
    rows.emplace_back(std::span<const float>(row));
  }
  return JsonText::array(rows);
}

}  // namespace

void chat(const Call& call) {
  const Field body = call.body();
  check_names(body, {"an Ollama chat request",
                     {"messages", "tools", "format", "stream", "think"},
                     {"truncate", "shift"},
                     {{"images", "[]", "a message's images"}}});
  if (body["messages"].items().empty()) return load_or_unload(call, body, Shape::chat);
  const Lease served = lease_model(call, body, ModelKind::decoder);
  Order order = read_order(body, *served);
  Chat chat{read_messages(body["messages"])};
  read_function_tools(body["tools"], chat);
  chat.read_thinking(body);
  set_chat(order.request, chat, *served, "messages");
  answer_in_lines(std::move(order), Shape::chat, served, call);
}

void generate(const Call& call) {
  const Field body = call.body();
  check_names(body, {"an Ollama generate request",
                     {"prompt", "images", "suffix", "system", "raw", "format", "stream", "think"},
                     {"truncate", "shift"},
                     {{"context", "[]", "/api/chat"}, {"template", R"("")", "--chat-template"}}});
  if (body["prompt"].string_or("").empty() && body["suffix"].string_or("").empty() &&
      body["images"].items().empty())
    return load_or_unload(call, body, Shape::generate);
  const Lease served = lease_model(call, body, ModelKind::decoder);
  Order order = read_order(body, *served);
  set_prompt(order.request, body, *served);
  answer_in_lines(std::move(order), Shape::generate, served, call);
}

void embed(const Call& call) {
  const Field body = call.body();
  check_names(body, {"an Ollama embed request", {"input", "truncate", "dimensions"}});
  const Lease served = lease_model(call, body, ModelKind::embedder);
  const Field input = body["input"];
  if (!input || input.equals("[]") || input.equals(R"("")"))
    return call.respond({{"model", served->name}, {"embeddings", JsonText::array({})}});
  EncoderRequest request{.texts = read_texts(input),
                         .options = {.truncate = body["truncate"].boolean().value_or(true)}};
  request.options.dimensions = body["dimensions"].integer(1, served->worker->encoder().dimensions());
  const auto describe = [clock = Stopwatch()](const EncoderRequest& /*request*/, const Encodings& encodings) {
    return JsonFields{{"embeddings", unit_vectors(encodings)},
                      {"total_duration", nanoseconds(clock.seconds())},
                      {"load_duration", 0},
                      {"prompt_eval_count",
                       std::accumulate(encodings.tokens.begin(), encodings.tokens.end(), std::int64_t{0})}};
  };
  answer({std::move(request), describe}, served, call);
}

void embed_one(const Call& call) {
  const Field body = call.body();
  check_names(body, {"an Ollama embeddings request", {"prompt"}});
  const Lease served = lease_model(call, body, ModelKind::embedder);
  EncoderRequest request{.texts = {body["prompt"].string()}, .options = {.truncate = true}};
  const auto describe = [](const EncoderRequest& /*request*/, const Encodings& encodings) {
    return JsonFields{{"embedding", encodings.row(0)}};
  };
  answer({std::move(request), describe}, served, call);
}

}  // namespace pestle::server::ollama
