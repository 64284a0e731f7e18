#include "requests/jobs.hpp"

#include <algorithm>
#include <functional>
#include <random>
#include <string>

#include "base/error.hpp"

namespace pestle {
namespace {

/// An option wins, then generation_config.json, else decoding is greedy unless it samples by default.
engine::Sampling choose_sampling(const GenerateOptions& options, const GenerationConfig& config) {
  if (!config.refusal.empty() && !options.temperature && options.max_tokens != 0)
    reject_argument("{}", config.refusal);
  const bool filters = options.top_k || options.top_p || options.min_p;
  const bool samples = options.temperature || filters || config.do_sample.value_or(options.sample_by_default);
  // A config that is greedy by its temperature must not undo a sampling option.
  const float usual_temperature = filters && config.temperature == 0.0F ? 1 : config.temperature.value_or(1);
  engine::Sampling sampling{
      .temperature = samples ? options.temperature.value_or(usual_temperature) : 0,
      .top_k = options.top_k.value_or(config.top_k.value_or(0)),
      .top_p = options.top_p.value_or(config.top_p.value_or(1)),
      .min_p = options.min_p.value_or(config.min_p.value_or(0)),
      .repetition_penalty = options.repetition_penalty.value_or(config.repetition_penalty.value_or(1)),
      .presence_penalty = options.presence_penalty,
      .frequency_penalty = options.frequency_penalty,
      .biases = {options.logit_bias.begin(), options.logit_bias.end()},
      .rules = config.token_rules ? &*config.token_rules : nullptr,
      .truncation = config.truncation ? &*config.truncation : nullptr,
      .end_ids = config.end_ids};
  sampling.validate();
  return sampling;
}

engine::Sharing choose_sharing(const Request& request) {
  if (request.options.cache_prompt) return {.salt = std::hash<std::string>()(request.options.cache_salt)};
  // Its choices still read their prompt once, under a salt that no other request has.
  std::random_device random;
  return {.is_on = request.choices > 1, .salt = std::uniform_int_distribution<std::uint64_t>()(random)};
}

}  // namespace

Jobs::Jobs(const LoadedModel& model, Request request)
    : model_(model),
      request_(std::move(request)),
      sampling_(choose_sampling(request_.options, model.generation)),
      sharing_(choose_sharing(request_)),
      constraints_(model, request_) {
  if (request_.options.max_tokens.value_or(0) < 0)
    reject_argument("max tokens must be 0 or more, not {}", *request_.options.max_tokens);
  if (request_.choices < 1) reject_argument("choices must be 1 or more, not {}", request_.choices);
  if (request_.logprobs.value_or(0) < 0)
    reject_argument("logprobs must be 0 or more, not {}", *request_.logprobs);
  const std::vector<std::string>& own_stops = model.generation.stop_strings;
  request_.options.stop.insert(request_.options.stop.end(), own_stops.begin(), own_stops.end());
  // 32 bits survive any JSON reader. Without a seed, equal prompts must not get equal replies.
  std::random_device random;
  while (seeds_.size() < request_.prompts.size())
    seeds_.push_back(request_.options.seed ? *request_.options.seed : random());
  for (std::size_t index = 0; index < size(); index += request_.choices)
    model.engine->validate(work_for(index));
}

std::vector<TokenId> Jobs::prompt(std::size_t index) const {
  const std::vector<TokenId>& given = request_.prompts[index / request_.choices];
  return given.empty() && model_.generation.bos_id ? std::vector{*model_.generation.bos_id} : given;
}

engine::Request Jobs::work_for(std::size_t index) const {
  const GenerateOptions& options = request_.options;
  engine::Request work{.prompt = prompt(index),
                       .sampling = sampling_,
                       .recompute = !options.kv_cache,
                       .all_logits = request_.logprobs.has_value(),
                       .prompt_logits = request_.prompt_logprobs,
                       .sharing = sharing_};
  const std::int64_t room = model_.engine->room_after(work.prompt);
  work.max_tokens = std::min<std::int64_t>(options.max_tokens.value_or(room), room);
  work.sampling.seed = seed(index);
  work.sampling.choice = index % request_.choices;
  work.filter = constraints_.make_filter(work.prompt);
  // A filter allows only end tokens once its value is complete, so those cannot be ignored.
  if (!options.ignore_eos || work.filter) work.end_ids = model_.generation.end_ids;
  return work;
}

Job Jobs::make(std::size_t index) const {
  engine::Request work = work_for(index);
  // Templates set their messages apart with special tokens.
  for (std::int64_t i = 0; model_.info.state_bytes > 0 && i < std::ssize(work.prompt); ++i) {
    if (model_.tokenizer.pipeline.is_special(work.prompt[i])) work.marks.push_back(i);
  }
  Reply reply(model_, request_, work.prompt, static_cast<int>(index));
  if (work.max_tokens == 0 && !work.prompt_logits) reply.end(FinishReason::length);
  return {std::move(work), std::move(reply)};
}

}  // namespace pestle
