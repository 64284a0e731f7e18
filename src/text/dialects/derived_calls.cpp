#include "text/dialects/derived_calls.hpp"

#include <algorithm>
#include <string_view>

#include "text/dialects/literal_reader.hpp"
#include "text/dialects/probes.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t nowhere = std::string::npos;

std::optional<SampleArguments> find_literal(std::string_view sample, std::size_t first_key) {
  const std::size_t begin = sample.find_last_not_of("\"' \n", first_key - 1);
  const std::size_t end = sample.find_first_of("})", first_key);
  if (begin == nowhere || end == nowhere) return std::nullopt;
  const std::string text(sample.substr(begin, end + 1 - begin));
  const std::optional<std::string> json = literal_as_json(text);
  if (!json || Json::parse(*json) != Json::parse(probe::arguments)) return std::nullopt;
  if (text[0] == '(') return SampleArguments{text, ArgumentSyntax::python};
  if (holds(text, gemma_quote)) return SampleArguments{text, ArgumentSyntax::gemma};
  // Anything else is how Jinja prints an object that the template took for text.
  return Json::accept(text) ? std::optional(SampleArguments{text}) : std::nullopt;
}

std::optional<SampleArguments> find_tagged(std::string_view sample, std::size_t first_key) {
  std::size_t place = sample.rfind(probe::first_name, first_key);
  if (place == nowhere) return std::nullopt;
  place += probe::first_name.size();
  // What lies before each of these. The slots at its ends cut short the tags that they stand in.
  std::vector<Pattern> glue;
  for (const std::string_view word :
       {"probe_a", "probe_value", "probe_b", "271828", "probe_c", "probe_final"}) {
    const std::size_t next = sample.find(word, place);
    if (next == nowhere) return std::nullopt;
    glue.push_back(Pattern(std::string(sample.substr(place, next - place)) + "{id}").before(Slot::id));
    place = next + word.size();
  }
  const std::size_t shared = common_suffix(glue[0], glue[2]);
  const ArgumentTags tags{glue[0].from(glue[0].size() - shared), glue[1], glue[3],
                          glue[2].first(glue[2].size() - shared)};
  if (tags.before_key.empty() || tags.before_string.empty() || tags.after_value.empty()) return std::nullopt;
  const std::size_t begin =
      first_key - tags.before_key.written().size() - tags.before_key.trailing_space.size();
  const std::size_t end = place + tags.after_value.written().size();
  return SampleArguments{std::string(sample.substr(begin, end - begin)), ArgumentSyntax::tagged, tags};
}

/// The first and the last word of the braces around the word at `index`.
std::optional<std::pair<std::size_t, std::size_t>> braces_around(const Pattern& sample, std::size_t index) {
  std::size_t open = index;
  std::size_t close = index;
  while (open < sample.size() && sample.words[open].text != "{") --open;
  while (close < sample.size() && sample.words[close].text != "}") ++close;
  return open < sample.size() && close < sample.size() ? std::optional(std::pair(open, close)) : std::nullopt;
}

}  // namespace

std::optional<SampleArguments> find_sample_arguments(const std::string& sample) {
  const std::size_t first_key = sample.find("probe_a");
  if (first_key == nowhere || first_key == 0) return std::nullopt;
  const std::optional<SampleArguments> literal = find_literal(sample, first_key);
  return literal || holds(sample, "'probe_a':") || holds(sample, R"("probe_a\")")
             ? literal
             : find_tagged(sample, first_key);
}

std::optional<Envelope> find_envelope(const Pattern& sample) {
  const auto braces = braces_around(sample, sample.find(Slot::arguments));
  if (!braces) return std::nullopt;
  Pattern object = sample.first(braces->second + 1).from(braces->first);
  object.words[0].space.clear();
  Envelope envelope{
      .name_key = "", .heads = {object.before(Slot::arguments)}, .tail = object.after(Slot::arguments)};
  object.words[object.find(Slot::arguments)].text = "{}";
  const Json members = Json::parse(object.written(probe::first_name), nullptr, false);
  if (!members.is_object()) return std::nullopt;
  for (const auto& member : members.items()) {
    if (member.value() == probe::first_name) {
      envelope.name_key = member.key();
    } else if (member.value().is_object()) {
      envelope.arguments_key = member.key();
    } else if (member.key() != "type") {
      envelope.id_key = member.key();
    }
  }
  return envelope.name_key.empty() ? std::nullopt : std::optional(envelope);
}

Pattern without_envelopes(Pattern sample) {
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const auto braces = sample.words[i].slot == Slot::arguments ? braces_around(sample, i) : std::nullopt;
    if (!braces) continue;
    i = braces->first;
    sample.words[i] = {sample.words[i].space, "", Slot::arguments};
    const auto at = [&](std::size_t index) {
      return sample.words.begin() + static_cast<std::ptrdiff_t>(index);
    };
    sample.words.erase(at(i + 1), at(braces->second + 1));
  }
  return sample;
}

}  // namespace pestle::text
