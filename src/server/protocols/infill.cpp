#include "server/protocols/infill.hpp"

#include <utility>

#include "api/states.hpp"
#include "server/protocols/answer.hpp"
#include "server/protocols/openai/request_names.hpp"

namespace pestle::server {
namespace {

class InfillWriter final : public AnswerWriter {
 public:
  using AnswerWriter::AnswerWriter;

  void add(Update update, const Usage& /*usage*/) override {
    if (order_.stream && !update.text.empty())
      send({{"content", std::exchange(update.text, {})}, {"stop", false}});
    reply_.append(std::move(update));
  }

  void end(const Usage& usage) override {
    const char* stop_type = reply_.stop.empty() ? "eos" : "word";
    const JsonText timings =
        JsonText::object({{"cache_n", usage.cached},
                          {"prompt_n", usage.prompt - usage.cached},
                          {"prompt_ms", 1000 * usage.prompt_seconds},
                          {"predicted_n", usage.completion},
                          {"predicted_ms", 1000 * (usage.seconds - usage.prompt_seconds)}});
    const JsonFields fields{{"content", reply_.text},
                            {"stop", true},
                            {"model", served_.name},
                            {"stop_type", reply_.finish_reason == FinishReason::length ? "limit" : stop_type},
                            {"stopping_word", reply_.stop},
                            {"tokens_evaluated", usage.prompt},
                            {"tokens_cached", usage.cached},
                            {"tokens_predicted", usage.completion},
                            {"truncated", false},
                            {"timings", timings}};
    order_.stream ? send(fields) : respond(fields);
  }

 private:
  Update reply_;
};

}  // namespace

void add_infill(Request& request, const text::Infill& infill, const ServedModel& served,
                const std::string& param) {
  const text::Tokenizer& tokenizer = served.tokenizer.state().pipeline;
  const std::vector<TokenId> ends = blaming(param, [&] { return text::infill_ends(tokenizer); });
  std::vector<TokenId>& stops = request.options.stop_token_ids;
  if (request.prompts.empty()) stops.insert(stops.end(), ends.begin(), ends.end());
  request.prompts.push_back(fitting_prompt(served.info.context, [&](std::size_t most) {
    return blaming(param, [&] { return text::infill_prompt(tokenizer, infill, most); });
  }));
}

void infill(const Call& call) {
  const Field body = call.body();
  check_infill_names(body);
  const Lease served = call.model_for(body, ModelKind::decoder);
  Order order{.request = {.options = read_generate_options(body, served->info.vocabulary)},
              .stream = body["stream"].boolean().value_or(false)};
  order.request.options.max_tokens = read_max_tokens(body, 0, std::nullopt);
  text::Infill gap{body["input_prefix"].string() + body["prompt"].string_or(""),
                   body["input_suffix"].string()};
  for (const Field& file : body["input_extra"].items())
    gap.other_files.push_back({file["filename"].string_or("file"), file["text"].string()});
  add_infill(order.request, gap, *served, "input_prefix");
  answer(
      std::move(order), [](const Outlet& outlet) { return std::make_unique<InfillWriter>(outlet); }, served,
      call);
}

}  // namespace pestle::server
