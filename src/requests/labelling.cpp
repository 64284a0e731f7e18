#include "requests/labelling.hpp"

#include <algorithm>
#include <functional>
#include <string>

#include "base/math.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle {
namespace {

void turn_into_scores(models::LabelSet::Scoring scoring, std::span<float> logits) {
  if (scoring == models::LabelSet::Scoring::none) return;
  if (scoring == models::LabelSet::Scoring::sigmoid) {
    for (float& value : logits) value = static_cast<float>(1 / (1 + math::exp(-value)));
    return;
  }
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += math::exp(logit - largest);
  for (float& value : logits) value = static_cast<float>(math::exp(value - largest) / total);
}

std::string_view without_place(std::string_view name) {
  return name.starts_with("B-") || name.starts_with("I-") ? name.substr(2) : name;
}

void quote_spans(std::string_view text, std::vector<Label>& spans) {
  std::vector<std::size_t> starts{0};
  for (Label& span : spans) {
    while (std::ssize(starts) <= span.end) starts.push_back(text::unicode::next_offset(text, starts.back()));
    span.text = text.substr(starts[span.start], starts[span.end] - starts[span.start]);
  }
}

}  // namespace

std::vector<Label> label_text(const models::LabelSet& classes, std::span<float> logits) {
  turn_into_scores(classes.scoring, logits);
  std::vector<Label> labels;
  labels.reserve(logits.size());
  for (std::size_t id = 0; id < logits.size(); ++id) labels.push_back({classes.names[id], logits[id]});
  std::ranges::stable_sort(labels, std::greater(), &Label::score);
  return labels;
}

std::vector<Label> label_spans(const models::LabelSet& classes, std::span<float> logits,
                               const text::EncoderInput& input, std::string_view text) {
  std::vector<Label> spans;
  std::string_view last_class;
  double total = 0;
  int tokens = 0;
  for (std::size_t token = 0; token < input.offsets.size(); ++token) {
    const std::span scores =
        logits.subspan((input.first_located + token) * classes.names.size(), classes.names.size());
    turn_into_scores(classes.scoring, scores);
    const auto best = std::ranges::max_element(scores);
    const std::string& name = classes.names[best - scores.begin()];
    if (spans.empty() || name.starts_with("B-") || without_place(name) != last_class) {
      // The span's name loses whatever comes before a hyphen, and npos + 1 is 0.
      spans.push_back({.name = name.substr(name.find('-') + 1), .start = input.offsets[token].begin});
      total = 0;
      tokens = 0;
    }
    last_class = without_place(name);
    total += *best;
    spans.back().score = static_cast<float>(total / ++tokens);
    spans.back().end = std::max<std::int64_t>(spans.back().start, input.offsets[token].end);
  }
  std::erase_if(spans, [](const Label& span) { return span.name == "O"; });
  quote_spans(text, spans);
  return spans;
}

}  // namespace pestle
