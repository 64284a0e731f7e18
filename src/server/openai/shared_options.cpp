#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "server/openai/field_names.hpp"
#include "server/openai/order.hpp"
#include "server/openai/refusal.hpp"

namespace pestle::server {
namespace {

std::vector<std::string> read_stop(const Field& field) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& stop) {
    if (stop.string().size() > limits::stop_bytes) {
      stop.refuse(fmt::format("has {} bytes, but the limit is {}", stop.string().size(), limits::stop_bytes));
    }
    // Forms send an empty string for a box that was left blank.
    if (!stop.string().empty()) stops.push_back(stop.string());
  };
  if (field.is_string()) {
    add(field);
  } else if (field) {
    if (!field.is_array()) field.refuse_type("a string or an array of strings");
    if (field.size() > limits::stop_strings) {
      field.refuse(fmt::format("has {} strings, but the limit is {}", field.size(), limits::stop_strings));
    }
    for (std::size_t i = 0; i < field.size(); ++i) add(field.item(i));
  }
  return stops;
}

std::map<TokenId, float> read_logit_bias(const Field& field, int vocabulary) {
  std::map<TokenId, float> biases;
  if (!field) return biases;
  for (const auto& [key, bias] : field.members()) {
    TokenId id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size() || id < 0 || id >= vocabulary) {
      field.refuse(
          fmt::format("has the key '{}', which is not a token id from 0 to {}", key, vocabulary - 1));
    }
    if (bias) biases[id] = *bias.number(-100, 100);
  }
  return biases;
}

std::optional<std::string> read_response_format(const Field& format) {
  if (!format) return std::nullopt;
  const std::string& type = format["type"].string();
  const Field schema = format["json_schema"]["schema"];
  // llama.cpp's clients put a schema beside the type.
  const Field given = schema ? schema : format["schema"];
  if (type == "text") {
    if (given) given.refuse("needs the type json_schema");
    return std::nullopt;
  }
  if (type != "json_object" && type != "json_schema")
    format["type"].refuse("must be text, json_object or json_schema");
  if (given) return given.equals("true") ? "{}" : given.object_text();
  if (type == "json_schema") schema.refuse_type("an object");
  return R"({"type":"object"})";
}

GenerateOptions read_generate_options(const Field& body, int vocabulary) {
  GenerateOptions options;
  options.sample_by_default = true;
  options.temperature = body["temperature"].number(0, 2);
  // vLLM's clients write -1 for no limit.
  if (const auto top_k = body["top_k"].integer(-1, INT_MAX)) options.top_k = std::max(*top_k, 0);
  options.top_p = body["top_p"].number(0, 1);
  options.min_p = body["min_p"].number(0, 1);
  options.repetition_penalty =
      body[body["repetition_penalty"] ? "repetition_penalty" : "repeat_penalty"].number(0.01, 100);
  options.presence_penalty = body["presence_penalty"].number(-2, 2).value_or(0);
  options.frequency_penalty = body["frequency_penalty"].number(-2, 2).value_or(0);
  // Penalties look at the whole text, so a window is harmless only if there are none.
  if (options.repetition_penalty != 1.0F || options.presence_penalty != 0 || options.frequency_penalty != 0)
    refuse_if_set(body, {"repeat_last_n", "-1"});
  options.logit_bias = read_logit_bias(body["logit_bias"], vocabulary);
  // The clients of llama.cpp and vLLM write -1 for no seed.
  if (!body["seed"].equals("-1")) options.seed = body["seed"].bits();
  options.stop = read_stop(body["stop"]);
  options.ignore_eos = body["ignore_eos"].boolean().value_or(false);
  options.json_schema = read_response_format(body["response_format"]);
  options.cache_prompt = body["cache_prompt"].boolean().value_or(true);
  if (const Field salt = body["cache_salt"]) options.cache_salt = salt.string();
  return options;
}

}  // namespace

std::optional<int> read_max_tokens(const Field& body, int least, std::optional<int> by_default) {
  for (const std::string_view name : {"max_completion_tokens", "max_tokens", "n_predict"}) {
    // llama.cpp's clients write -1 for no limit.
    if (const Field field = body[name])
      return field.equals("-1") ? std::nullopt : field.integer(least, INT_MAX);
  }
  return by_default;
}

Order read_shared_options(const Field& body, const Model& model) {
  Order order;
  order.request.options = read_generate_options(body, model.info().vocabulary);
  order.request.choices = body["n"].integer(1, limits::choices).value_or(1);
  const std::string all_choices = std::to_string(order.request.choices);
  refuse_if_set(body, {.name = "best_of", .neutral = all_choices});
  order.stream = body["stream"].boolean().value_or(false);
  order.include_usage = body["stream_options"]["include_usage"].boolean().value_or(false);
  order.return_token_ids = body["return_token_ids"].boolean().value_or(false);
  return order;
}

}  // namespace pestle::server
