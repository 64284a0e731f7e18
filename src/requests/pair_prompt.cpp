#include "requests/pair_prompt.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "formats/json_text.hpp"

namespace pestle {
namespace {

constexpr std::string_view qwen_opening =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
    "Instruct "
    "provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: ";
constexpr std::string_view qwen_instruction =
    "Given a web search query, retrieve relevant passages that answer the query";
constexpr std::string_view qwen_ending = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

/// No more of a document is tokenized than this for each token that there is room for.
constexpr std::size_t most_bytes_per_token = 64;

text::RenderedChat in_qwens_prompt(std::string_view instruction, std::string_view query,
                                   std::string_view document) {
  text::RenderedChat chat;
  const auto add = [&](std::string_view own, std::string_view given) {
    chat.text += own;
    chat.from_request.push_back({chat.text.size(), chat.text.size() + given.size()});
    chat.text += given;
  };
  add(qwen_opening, instruction.empty() ? qwen_instruction : instruction);
  add("\n<Query>: ", query);
  add("\n<Document>: ", document);
  chat.text += qwen_ending;
  return chat;
}

}  // namespace

PairPrompt::PairPrompt(const LoadedTokenizer& tokenizer, std::string instruction, std::string_view query)
    : tokenizer_(tokenizer), instruction_(std::move(instruction)), query_(query) {
  utf8::require_valid(instruction_, "the prefix");
  utf8::require_valid(query, "the query");
  if (query.starts_with(qwen_opening) || instruction_.starts_with(qwen_opening))
    reject_argument(
        "the query has the model's prompt already; give it bare, and any instruction as the prefix");
  const text::RenderedChat sample = render("document");
  if (sample.from_request.empty()) fail("the model's chat template leaves out the query and the document");
  ending_ = tokenizer.pipeline.encode(sample.text.substr(sample.from_request.back().end),
                                      {.add_special_tokens = false});
}

text::RenderedChat PairPrompt::render(std::string_view document) const {
  if (!tokenizer_.chat_template.takes_pairs()) return in_qwens_prompt(instruction_, query_, document);
  std::vector<JsonText> messages;
  const auto add = [&](const char* role, std::string_view content) {
    messages.push_back(JsonText::object({{"role", role}, {"content", content}}));
  };
  if (!instruction_.empty()) add("system", instruction_);
  add("query", query_);
  add("document", document);
  return tokenizer_.chat_template.render_request(
      JsonText::object({{"messages", JsonText::array(messages)}, {"add_generation_prompt", false}}).text());
}

text::EncoderInput PairPrompt::with(std::string_view document, std::size_t max_ids) const {
  utf8::require_valid(document, "the text to tokenize");
  if (max_ids <= ending_.size())
    reject_argument("a context of {} cannot hold the {} tokens that end the prompt", max_ids, ending_.size());
  std::size_t read = std::min(document.size(), most_bytes_per_token * max_ids);
  while (read < document.size() && utf8::is_continuation(document[read])) --read;
  const text::RenderedChat chat = render(document.substr(0, read));
  text::EncoderInput input{.ids = tokenizer_.pipeline.encode(
                               chat.text, {.add_special_tokens = false, .literal = chat.from_request})};
  input.truncated = read < document.size() || input.ids.size() > max_ids;
  if (input.ids.size() > max_ids)
    input.ids.erase(input.ids.begin() + (max_ids - ending_.size()), input.ids.end() - ending_.size());
  return input;
}

}  // namespace pestle
