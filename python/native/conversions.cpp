#include "conversions.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <memory>

namespace pestle::python {
namespace {

/// An option that is absent leaves its default.
template <class T>
void read(const nb::dict& options, const char* name, T& target) {
  if (options.contains(name)) target = nb::cast<T>(options[name]);
}

template <class T>
void read_path(const nb::dict& options, const char* name, T& target) {
  if (options.contains(name)) target = from_bytes(nb::cast<nb::bytes>(options[name]));
}

ChatFormat to_chat_format(const nb::dict& chat) {
  ChatFormat format;
  for (const nb::handle tool : chat["tools"]) {
    format.tools.push_back(
        {nb::cast<std::string>(tool[0]), nb::cast<std::string>(tool[1]), nb::cast<bool>(tool[2])});
  }
  read(chat, "require_call", format.require_call);
  read(chat, "reply_so_far", format.reply_so_far);
  read(chat, "thinking_budget", format.thinking_budget);
  return format;
}

const char* name_of(ModelKind kind) {
  constexpr std::array names{"decoder",     "embedder",   "reranker",
                             "transcriber", "classifier", "token_classifier"};
  return names.at(static_cast<std::size_t>(kind));
}

const char* name_of(FinishReason reason) {
  constexpr std::array names{"stop", "length", "cancelled"};
  return names.at(static_cast<std::size_t>(reason));
}

}  // namespace

nb::object to_str(std::string_view text) {
  PyObject* const decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

LoadOptions to_load_options(const nb::dict& options) {
  LoadOptions load;
  read(options, "device", load.device);
  read(options, "isa", load.isa);
  read(options, "quant", load.quant);
  read(options, "kv", load.kv);
  read(options, "context", load.context);
  read(options, "threads", load.threads);
  read(options, "batch_tokens", load.batch_tokens);
  read(options, "kv_memory", load.kv_memory);
  read(options, "prefix_cache_size", load.prefix_cache_size);
  read(options, "jit", load.jit);
  read_path(options, "chat_template", load.chat_template);
  read_path(options, "draft", load.draft);
  read_path(options, "lora", load.lora);
  read_path(options, "prefix_cache", load.prefix_cache);
  return load;
}

std::vector<PictureFile> to_pictures(const nb::list& images) {
  std::vector<PictureFile> pictures;
  pictures.reserve(images.size());
  for (const nb::handle image : images) {
    pictures.push_back(PictureFile::of_bytes(from_bytes(nb::cast<nb::bytes>(image)),
                                             "images[" + std::to_string(pictures.size()) + "]"));
  }
  return pictures;
}

Request to_request(const nb::dict& options) {
  Request request;
  GenerateOptions& generate = request.options;
  read(options, "max_tokens", generate.max_tokens);
  read(options, "temperature", generate.temperature);
  read(options, "top_k", generate.top_k);
  read(options, "top_p", generate.top_p);
  read(options, "min_p", generate.min_p);
  read(options, "repetition_penalty", generate.repetition_penalty);
  read(options, "presence_penalty", generate.presence_penalty);
  read(options, "frequency_penalty", generate.frequency_penalty);
  read(options, "logit_bias", generate.logit_bias);
  read(options, "seed", generate.seed);
  read(options, "stop", generate.stop);
  read(options, "ignore_eos", generate.ignore_eos);
  read(options, "json_schema", generate.json_schema);
  read(options, "regex", generate.regex);
  read(options, "grammar", generate.grammar);
  read(options, "beams", generate.beams);
  read(options, "min_tokens", generate.min_tokens);
  read(options, "stop_token_ids", generate.stop_token_ids);
  read(options, "cache_prompt", generate.cache_prompt);
  read(options, "cache_salt", generate.cache_salt);
  if (options.contains("images")) generate.pictures = to_pictures(nb::cast<nb::list>(options["images"]));
  if (options.contains("logprobs") && nb::cast<bool>(options["logprobs"])) request.logprobs = 0;
  if (options.contains("chat")) request.chat = to_chat_format(nb::cast<nb::dict>(options["chat"]));
  return request;
}

TranscribeOptions to_transcribe_options(const nb::dict& options) {
  TranscribeOptions speech;
  read(options, "language", speech.language);
  read(options, "translate", speech.translate);
  read(options, "prompt", speech.prompt);
  read(options, "timestamps", speech.timestamps);
  read(options, "temperature", speech.temperature);
  read(options, "fallback", speech.fallback);
  read(options, "seed", speech.seed);
  return speech;
}

nb::dict describe(const SharedModel& model) {
  const ModelInfo& info = model.info();
  nb::dict fields;
  fields["kind"] = name_of(model.kind());
  fields["folder"] = nb::bytes(info.folder.c_str());
  fields["family"] = info.family;
  fields["parameters"] = info.parameters;
  fields["vocabulary"] = info.vocabulary;
  fields["context"] = info.context;
  fields["dimensions"] = info.dimensions;
  fields["weight_bytes"] = info.weight_bytes;
  fields["isa"] = info.isa;
  fields["threads"] = info.threads;
  fields["takes_pictures"] = info.takes_pictures;
  return fields;
}

nb::dict describe(const Update& reply) {
  nb::list ids;
  nb::list logprobs;
  for (const ScoredToken& token : reply.tokens) {
    ids.append(token.id);
    if (token.logprob) logprobs.append(*token.logprob);
  }
  nb::list calls;
  for (const ToolCallPiece& call : reply.tool_calls)
    calls.append(nb::make_tuple(to_str(call.name), to_str(call.arguments)));
  nb::dict fields;
  fields["text"] = to_str(reply.text);
  fields["reasoning"] = to_str(reply.reasoning);
  fields["ids"] = ids;
  fields["logprobs"] = logprobs;
  fields["tool_calls"] = calls;
  fields["finish_reason"] = name_of(*reply.finish_reason);
  fields["seed"] = reply.seed;
  return fields;
}

nb::object describe(Encodings encodings, std::size_t rows) {
  auto values = std::make_unique<std::vector<float>>(std::move(encodings.values));
  const nb::capsule owner(values.get(),
                          [](void* kept) noexcept { delete static_cast<std::vector<float>*>(kept); });
  const std::size_t columns = encodings.columns;
  const nb::ndarray<nb::numpy, float> array(values.release()->data(), {rows, columns}, owner);
  return nb::make_tuple(array, encodings.truncated);
}

}  // namespace pestle::python
