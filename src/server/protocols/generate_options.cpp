#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "server/protocols/field_names.hpp"
#include "server/protocols/order.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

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

std::string as_regex(const Field& choices) {
  if (choices.size() == 0) choices.refuse("must not be empty");
  std::string regex;
  for (const Field& choice : choices.items()) {
    for (const char byte : choice.string()) {
      if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) regex += '\\';
      regex += byte;
    }
    regex += '|';
  }
  regex.pop_back();
  return regex;
}

/// OpenAI's field, llama.cpp's and vLLM's. The library refuses more than one kind.
void read_constraint(const Field& object, GenerateOptions& options) {
  const auto set = [](std::optional<std::string>& option, const Field& field, std::string value) {
    if (option) field.refuse("cannot be given together with another constraint");
    option = std::move(value);
  };
  options.json_schema = read_reply_format(object["response_format"]);
  if (std::string grammar = object["grammar"].string_or(""); !grammar.empty())
    options.grammar = std::move(grammar);
  const Field outputs = object["structured_outputs"];
  if (const Field schema = outputs["json"])
    set(options.json_schema, schema, schema.is_string() ? schema.string() : schema.object_text());
  if (const Field any = outputs["json_object"]; any.boolean() == true)
    set(options.json_schema, any, R"({"type":"object"})");
  if (const Field regex = outputs["regex"]) set(options.regex, regex, regex.string());
  if (const Field choices = outputs["choice"]) set(options.regex, choices, as_regex(choices));
  if (const Field grammar = outputs["grammar"]) set(options.grammar, grammar, grammar.string());
}

}  // namespace

std::vector<std::string> read_stop_strings(const Field& field) {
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

std::optional<std::string> read_reply_format(const Field& format) {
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

GenerateOptions read_generate_options(const Field& object, int vocabulary) {
  GenerateOptions options;
  options.sample_by_default = true;
  options.temperature = object["temperature"].number(0, 2);
  // vLLM's clients write -1 for no limit.
  if (const auto top_k = object["top_k"].integer(-1, INT_MAX)) options.top_k = std::max(*top_k, 0);
  options.top_p = object["top_p"].number(0, 1);
  options.min_p = object["min_p"].number(0, 1);
  options.repetition_penalty =
      object[object["repetition_penalty"] ? "repetition_penalty" : "repeat_penalty"].number(0.01, 100);
  options.presence_penalty = object["presence_penalty"].number(-2, 2).value_or(0);
  options.frequency_penalty = object["frequency_penalty"].number(-2, 2).value_or(0);
  // Penalties look at the whole text, so a window is harmless only if there are none.
  if (options.repetition_penalty.value_or(1) != 1 || options.presence_penalty != 0 ||
      options.frequency_penalty != 0)
    refuse_if_set(object, {"repeat_last_n", "-1"});
  options.logit_bias = read_logit_bias(object["logit_bias"], vocabulary);
  // The clients of llama.cpp and vLLM write -1 for no seed.
  if (!object["seed"].equals("-1")) options.seed = object["seed"].bits();
  options.stop = read_stop_strings(object["stop"]);
  options.ignore_eos = object["ignore_eos"].boolean().value_or(false);
  options.min_tokens = object["min_tokens"].integer(0, INT_MAX).value_or(0);
  options.beams = object["num_beams"].integer(1, limits::beams);
  if (const Field ids = object["stop_token_ids"]) {
    if (ids.size() > limits::stop_strings)
      ids.refuse(fmt::format("has {} ids, but the limit is {}", ids.size(), limits::stop_strings));
    options.stop_token_ids = ids.token_ids(vocabulary);
  }
  read_constraint(object, options);
  options.cache_prompt = object["cache_prompt"].boolean().value_or(true);
  if (const Field salt = object["cache_salt"]) options.cache_salt = salt.string();
  return options;
}

std::optional<int> read_max_tokens(const Field& object, int least, std::optional<int> by_default) {
  for (const std::string_view name :
       {"max_completion_tokens", "max_output_tokens", "max_tokens", "n_predict"}) {
    // llama.cpp's clients write -1 for no limit.
    if (const Field field = object[name])
      return field.equals("-1") ? std::nullopt : field.integer(least, INT_MAX);
  }
  return by_default;
}

}  // namespace pestle::server
