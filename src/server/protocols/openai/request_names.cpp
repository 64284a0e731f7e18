#include "server/protocols/openai/request_names.hpp"

#include <cstddef>
#include <string_view>
#include <vector>

#include "server/protocols/field_names.hpp"

namespace pestle::server {
namespace {

constexpr std::string_view chat_route = "/v1/chat/completions";
constexpr std::string_view system_message = "a message with the role system";

FieldNames names_of_any_request() {
  return {.read = {"model"},
          .harmless = {"user", "metadata", "request_id", "priority", "keep_alive", "mode", "models"}};
}

std::vector<Unsupported> unsupported_in_generation() {
  return {
      // OpenAI's
      {"audio"},
      {"function_call", R"("none")", "tool_choice"},
      {"functions", "[]", "tools"},
      {"modalities", R"(["text"])"},
      {"moderation"},
      {"reasoning_effort", "", chat_route},
      {"suffix", R"("")"},
      {"verbosity", R"("medium")"},
      {"web_search_options"},
      // vLLM's
      {"allowed_token_ids", "", "logit_bias"},
      {"bad_words", "[]", "logit_bias"},
      {"guided_choice", "", "structured_outputs.choice"},
      {"guided_grammar", "", "structured_outputs.grammar"},
      {"guided_json", "", "structured_outputs.json"},
      {"guided_regex", "", "structured_outputs.regex"},
      {"guided_whitespace_pattern"},
      {"include_reasoning", "true"},
      {"include_stop_str_in_output", "false"},
      {"length_penalty", "1"},
      {"logits_processors", "[]"},
      {"logprob_token_ids", "[]", "logprobs"},
      {"prompt_embeds"},
      {"prompt_logprobs", "", "echo with logprobs"},
      {"repetition_detection"},
      {"return_tokens_as_token_ids", "false", "return_token_ids"},
      {"skip_special_tokens", "true"},
      {"structural_tag"},
      {"thinking_token_budget", "-1"},
      {"truncate_prompt_tokens"},
      {"use_beam_search", "false", "num_beams"},
      // llama.cpp's
      {"adaptive_target", "-1"},
      {"dry_multiplier", "0"},
      {"dynatemp_range", "0"},
      {"json_schema", "", "response_format"},
      {"lora", "[]"},
      {"min_keep", "0 or 1"},
      {"mirostat", "0"},
      {"n_cmpl", "1", "n"},
      {"n_indent", "0"},
      {"n_probs", "0", "logprobs"},
      {"parse_tool_calls", "true", "tool_choice"},
      {"post_sampling_probs", "false"},
      {"reasoning_budget", "-1", "thinking_token_budget"},
      {"reasoning_budget_tokens", "-1", "thinking_token_budget"},
      {"reasoning_format", R"("auto" or "deepseek")"},
      {"samplers"},
      {"t_max_predict_ms", "-1 or 0", "max_tokens"},
      {"tfs_z", "1"},
      {"thinking_budget_tokens", "-1", "thinking_token_budget"},
      {"top_n_sigma", "-1"},
      {"typical_p", "1"},
      {"xtc_probability", "0"},
      // Ollama's
      {"format", R"("")", "response_format"},
      {"images", "[]"},
      {"num_predict", "-1", "max_tokens"},
      {"options", "{}", "max_tokens, temperature and the others at the top level"},
      {"raw", "false", "/v1/completions"},
      {"template", R"("")", "--chat-template"},
      {"think", "", chat_route},
      // Those of transformers, Anthropic and others
      {"do_sample", "true", "a temperature of 0"},
      {"enable_thinking", "", chat_route},
      {"eos_token_id", "", "stop_token_ids"},
      {"extra_body", "{}", "its members at the top level"},
      {"generation_config", "{}", "its members at the top level"},
      {"instructions", R"("")", system_message},
      {"max_gen_len", "", "max_tokens"},
      {"max_length", "", "max_tokens"},
      {"max_new_tokens", "", "max_tokens"},
      {"max_output_tokens", "", "max_tokens"},
      {"max_tokens_to_sample", "", "max_tokens"},
      {"min_length", "0", "min_tokens"},
      {"min_new_tokens", "0", "min_tokens"},
      {"mirostat_mode", "0"},
      {"no_repeat_ngram_size", "0"},
      {"num_return_sequences", "1", "n"},
      {"parameters", "{}", "its members at the top level"},
      {"random_seed", "", "seed"},
      {"reasoning", "{}", chat_route},
      {"response_schema", "", "response_format"},
      {"sampling_params", "{}", "its members at the top level"},
      {"stop_sequences", "[]", "stop"},
      {"stop_strings", "[]", "stop"},
      {"stop_words", "[]", "stop"},
      {"system", R"("" or [])", system_message},
      {"system_prompt", R"("")", system_message},
      {"temp", "", "temperature"},
      {"thinking", "", chat_route},
      {"thinking_budget", "-1", "thinking_token_budget"},
      {"top_a", "0"},
  };
}

FieldNames names_of_generation() {
  return names_of_any_request().with(
      {.read = {"max_tokens",
                "max_completion_tokens",
                "n_predict",
                "temperature",
                "top_p",
                "top_k",
                "min_p",
                "presence_penalty",
                "frequency_penalty",
                "repetition_penalty",
                "repeat_penalty",
                "repeat_last_n",
                "logit_bias",
                "seed",
                "n",
                "best_of",
                "stop",
                "ignore_eos",
                "min_tokens",
                "num_beams",
                "stop_token_ids",
                "grammar",
                "structured_outputs",
                "stream",
                "stream_options",
                "logprobs",
                "top_logprobs",
                "response_format",
                "return_token_ids",
                "cache_prompt",
                "cache_salt",
                "echo",
                "add_special_tokens",
                "tools"},
       .harmless = {"store", "service_tier", "prediction", "prompt_cache_key", "prompt_cache_retention",
                    "prompt_cache_options", "safety_identifier", "return_tokens"},
       .unsupported = unsupported_in_generation()});
}

FieldNames names_of_encoding() {
  return names_of_any_request().with({.read = {"prefix", "truncate", "truncation", "truncate_prompt_tokens"},
                                      .unsupported = {{"add_special_tokens", "true"},
                                                      {"embd_normalize"},
                                                      {"embed_dtype", R"("float32")"},
                                                      {"endianness", R"("native" or "little")"},
                                                      {"instruction", R"("")", "prefix"},
                                                      {"normalize"},
                                                      {"output_dimension", "", "dimensions"},
                                                      {"output_dtype", R"("float")"},
                                                      {"prompt", R"("")", "prefix"},
                                                      {"truncation_direction"},
                                                      {"truncation_side"},
                                                      {"use_activation", "true"}}});
}

void for_each_item(const Field& list, const auto& visit) {
  for (std::size_t i = 0; list.is_array() && i < list.size(); ++i) {
    if (const Field item = list.item(i); item.is_object()) visit(item);
  }
}

void check_option_names(const Field& body) {
  static const FieldNames stream{"stream_options", {"include_usage"}, {"include_obfuscation"}};
  static const FieldNames format{"response_format", {"type", "json_schema", "schema"}, {"name", "strict"}};
  static const FieldNames schema{"json_schema", {"schema"}, {"name", "description", "strict"}};
  static const FieldNames outputs{"structured_outputs",
                                  {"json", "json_object", "regex", "choice", "grammar"},
                                  {},
                                  {{"structural_tag"},
                                   {"whitespace_pattern"},
                                   {"disable_any_whitespace", "false"},
                                   {"disable_additional_properties", "false"}}};
  outputs.check(body["structured_outputs"]);
  stream.check(body["stream_options"]);
  format.check(body["response_format"]);
  schema.check(body["response_format"]["json_schema"]);
}

void check_call_names(const Field& call) {
  static const FieldNames outer{
      "a tool call", {"id", "type", "function"}, {"index"}, {{"arguments", "", "function.arguments"}}};
  static const FieldNames inner{
      "a tool call's function",
      {"name", "arguments"},
      {"parsed_arguments"},
      {{"args", "", "arguments"}, {"input", "", "arguments"}, {"parameters", "", "arguments"}}};
  outer.check(call);
  if (call["function"].is_object()) inner.check(call["function"]);
}

void check_message_names(const Field& message) {
  static const FieldNames names{
      .owner = "a message",
      .read = {"role", "content", "name", "refusal", "tool_calls", "tool_call_id", "reasoning_content",
               "reasoning", "thinking", "audio", "function_call"},
      .harmless = {"id", "annotations", "parsed", "cache_control", "context"},
      .unsupported = {{"call_id", "", "tool_call_id"},
                      {"images", "[]"},
                      {"partial", "false"},
                      {"prefix", "false"},
                      {"tool_use_id", "", "tool_call_id"}}};
  static const FieldNames part_names{
      "a content part", {"type", "text", "refusal", "image_url"}, {"annotations", "cache_control"}};
  names.check(message);
  for_each_item(message["content"], [](const Field& part) { part_names.check(part); });
  for_each_item(message["tool_calls"], check_call_names);
}

void check_tool_names(const Field& tool) {
  static const Unsupported input_schema{"input_schema", "", "function.parameters"};
  static const FieldNames outer{.owner = "a tool",
                                .read = {"type", "function", "strict"},
                                .harmless = {"name", "cache_control"},
                                .unsupported = {{"description", R"("")", "function.description"},
                                                input_schema,
                                                {"parameters", "", "function.parameters"}}};
  static const FieldNames inner{.owner = "a tool's function",
                                .read = {"name", "description", "parameters", "strict"},
                                .unsupported = {{"args_schema", "", "parameters"},
                                                {"arguments", "", "parameters"},
                                                {"input_schema", "", "parameters"},
                                                {"json_schema", "", "parameters"},
                                                {"params", "", "parameters"},
                                                {"properties", "", "parameters.properties"},
                                                {"required", "[]", "parameters.required"},
                                                {"schema", "", "parameters"}}};
  // A tool of another type is refused as such.
  if (tool["type"] && !tool["type"].equals(R"("function")")) return;
  // First, since it tells best that the whole tool is in Anthropic's form.
  refuse_if_set(tool, input_schema);
  outer.check(tool);
  inner.check(tool["function"]);
}

void check_choice_names(const Field& choice) {
  static const FieldNames outer{"tool_choice",
                                {"type", "function", "allowed_tools"},
                                {},
                                {{"disable_parallel_tool_use", "false", "parallel_tool_calls"}}};
  static const FieldNames function{
      "tool_choice's function", {"name"}, {"description", "parameters", "strict"}};
  static const FieldNames allowed{"allowed_tools", {"mode", "tools"}};
  if (!choice.is_object()) return;
  outer.check(choice);
  function.check(choice["function"]);
  allowed.check(choice["allowed_tools"]);
  for_each_item(choice["allowed_tools"]["tools"], check_tool_names);
}

}  // namespace

void check_chat_names(const Field& body) {
  static const FieldNames names = names_of_generation().with(
      {.owner = "a chat request",
       .read = {"messages", "tool_choice", "parallel_tool_calls", "documents", "add_generation_prompt",
                "continue_final_message", "chat_template", "chat_template_kwargs", "reasoning_effort",
                "reasoning", "think", "thinking", "enable_thinking", "thinking_token_budget"}});
  static const FieldNames variables{.read = {"enable_thinking"}};
  names.check(body);
  check_option_names(body);
  for_each_item(body["messages"], check_message_names);
  for_each_item(body["tools"], check_tool_names);
  check_choice_names(body["tool_choice"]);
  variables.check(body["chat_template_kwargs"]);
}

void check_completion_names(const Field& body) {
  static const FieldNames names = names_of_generation().with({"a completion request", {"prompt", "suffix"}});
  names.check(body);
  check_option_names(body);
}

void check_infill_names(const Field& body) {
  static const FieldNames names =
      names_of_generation().with({.owner = "an infill request",
                                  .read = {"input_prefix", "input_suffix", "input_extra", "prompt"},
                                  // Editors always send these, and cut a suggestion short themselves.
                                  .harmless = {"n_indent", "samplers", "t_max_prompt_ms", "t_max_predict_ms",
                                               "response_fields", "id_slot"}});
  names.check(body);
  check_option_names(body);
  refuse_if_set(body, {"n", "1", "/v1/completions with suffix"});
  refuse_if_set(body, {"logprobs", "false or 0", "/v1/completions with suffix"});
}

void check_embedding_names(const Field& body) {
  static const FieldNames names =
      names_of_encoding().with({.owner = "an embedding request",
                                .read = {"input", "input_type", "encoding_format", "dimensions"},
                                .unsupported = {{"prompt_name", "", "input_type"},
                                                {"task", "", "input_type"},
                                                {"task_type", "", "input_type"},
                                                {"truncate_dim", "", "dimensions"}}});
  names.check(body);
}

void check_classify_names(const Field& body) {
  static const FieldNames names =
      names_of_encoding().with({.owner = "a classify request",
                                .read = {"input"},
                                .unsupported = {{"activation", "true"}, {"messages", "", "input"}}});
  names.check(body);
}

void check_rerank_names(const Field& body) {
  static const FieldNames names = names_of_encoding().with(
      {.owner = "a rerank request",
       .read = {"query", "documents", "top_n", "top_k", "return_documents", "max_tokens_per_doc"},
       .unsupported = {{"max_chunks_per_doc", "1"},
                       {"prompt_name", "", "prefix"},
                       {"rank_fields", R"(["text"])"},
                       {"raw_scores", "false"},
                       {"return_text", "false", "return_documents"}}});
  names.check(body);
}

void check_tokenize_names(const Field& body) {
  static const FieldNames names = names_of_any_request().with(
      {.owner = "a request to tokenize",
       .read = {"prompt", "content", "messages", "add_special_tokens", "add_special"},
       .unsupported = {{"parse_special", "true"}, {"return_token_strs", "false"}, {"with_pieces", "false"}}});
  names.check(body);
}

void check_detokenize_names(const Field& body) {
  static const FieldNames names =
      names_of_any_request().with({.owner = "a request to detokenize",
                                   .read = {"tokens"},
                                   .unsupported = {{"skip_special_tokens", "false"}}});
  names.check(body);
}

void check_tokenizer_info_names(const Field& body) {
  static const FieldNames names = names_of_any_request().with({"a request for tokenizer_info"});
  names.check(body);
}

}  // namespace pestle::server
