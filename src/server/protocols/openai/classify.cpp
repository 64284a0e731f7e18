// vLLM's /classify. A token classifier gives each text's spans in place of its classes.
#include <fmt/core.h>

#include <ctime>

#include "server/label_json.hpp"
#include "server/protocols/openai/orders.hpp"
#include "server/protocols/openai/request_names.hpp"
#include "server/refusal.hpp"

namespace pestle::server {

EncoderOrder read_classify_order(const Field& body, const ServedModel& served) {
  check_classify_names(body);
  EncoderRequest request{
      .texts = read_texts(body["input"]), .options = read_encoder_options(body, served), .classifies = true};
  const auto describe = [gives_spans = served.kind == ModelKind::token_classifier](
                            const EncoderRequest& /*asked*/, const Encodings& found) {
    std::vector<JsonText> data;
    data.reserve(found.labels.size());
    for (std::size_t index = 0; index < found.labels.size(); ++index) {
      const std::vector<Label>& labels = found.labels[index];
      data.push_back(gives_spans ? JsonText::object({{"index", index}, {"spans", label_json(labels, true)}})
                                 : JsonText::object({{"index", index},
                                                     {"label", labels.front().name},
                                                     {"probs", found.row(index)},
                                                     {"num_classes", found.columns}}));
    }
    return JsonFields{{"id", unique_id("classify-")},
                      {"object", "list"},
                      {"created", std::time(nullptr)},
                      {"data", JsonText::array(data)}};
  };
  return {std::move(request), describe};
}

}  // namespace pestle::server
