#include "server/protocols/openai/audio.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/utf8.hpp"
#include "formats/spoken_languages.hpp"
#include "requests/speech/transcript_formats.hpp"
#include "server/protocols/field_names.hpp"
#include "server/protocols/form.hpp"
#include "server/refusal.hpp"

namespace pestle::server::openai {
namespace {

constexpr std::size_t max_form_value_bytes = 64 << 10;
constexpr auto transcript_formats =
    std::to_array<std::string_view>({"json", "text", "srt", "vtt", "verbose_json"});

/// A form's text fields as a JSON object, so that they are checked as any other route's are.
Field fields_of(const std::vector<FormPart>& form) {
  std::vector<JsonText::Field> fields;
  for (const auto& [full_name, value] : form) {
    const std::string_view name = full_name.substr(0, full_name.find('['));
    if (name == "file" || value.empty()) continue;
    if (utf8::find_invalid(name) != std::string_view::npos)
      throw Refusal(400, "a field's name is not UTF-8", "invalid_form");
    if (value.size() > max_form_value_bytes || utf8::find_invalid(value) != std::string_view::npos) {
      throw Refusal(400, fmt::format("{} must be UTF-8 text of at most {} bytes", name, max_form_value_bytes),
                    "invalid_value", std::string(name));
    }
    // It is a list, in which one item is what happens anyway.
    if (name == "timestamp_granularities" && value == "segment") continue;
    fields.emplace_back(name, value);
  }
  return Field::parse(JsonText::object(fields).text());
}

void check_audio_names(const Field& fields) {
  static const FieldNames names{
      .owner = "a transcription",
      .read = {"model", "language", "prompt", "response_format", "temperature", "stream", "seed"},
      .harmless = {"user", "chunking_strategy"},
      .unsupported = {{"timestamp_granularities", "", "segment, since words are not timed"},
                      {"include", "", "verbose_json, which has each segment's avg_logprob"},
                      {"known_speaker_names", "", ""},
                      {"known_speaker_references", "", ""}}};
  names.check(fields);
}

template <class Number>
Number form_number(const Field& field, std::string_view expected, Number least, Number most) {
  if (!field) return 0;
  const std::string& text = field.string();
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(value >= least && value <= most))
    field.refuse(fmt::format("must be {}", expected));
  return value;
}

bool form_flag(const Field& field) {
  const std::string word = lower_case(field.string_or("false"));
  if (word != "true" && word != "false") field.refuse("must be true or false");
  return word == "true";
}

/// Hears a transcript's parts on the service's thread.
class TranscriptAnswer {
 public:
  TranscriptAnswer(const Field& fields, bool translates, Lease served, std::shared_ptr<Exchange> exchange)
      : served_(std::move(served)),
        exchange_(std::move(exchange)),
        format_(fields["response_format"].string_or("json")),
        streams_(form_flag(fields["stream"])) {
    if (std::ranges::count(transcript_formats, format_) == 0)
      fields["response_format"].refuse("must be json, text, srt, vtt or verbose_json");
    options_ = {
        .language = fields["language"].string_or(""),
        .translate = translates,
        .prompt = fields["prompt"].string_or(""),
        .timestamps = format_ != "json" && format_ != "text",
        .temperature = form_number(fields["temperature"], "a number from 0 to 1", 0.0F, 1.0F),
        .seed = static_cast<std::uint64_t>(form_number(fields["seed"], "an integer", INT64_MIN, INT64_MAX)),
        .cancel = &is_dropped_};
    if (streams_ && options_.timestamps) fields["stream"].refuse("needs the response_format json or text");
  }

  const TranscribeOptions& options() const { return options_; }
  void drop() { is_dropped_ = true; }

  void hear(TranscriptUpdate update) {
    if (update.error) {
      const Refusal refusal = refusal_of(*update.error);
      return exchange_->respond(error_response(
          {refusal.status, without_folder(refusal.what(), served_->info.folder), refusal.code}));
    }
    if (update.part.is_cancelled)
      return exchange_->respond(error_response(503, "the server cancelled the request", "cancelled"));
    if (streams_) send_deltas(update.part);
    whole_.append(std::move(update.part));
    if (!update.is_last) return;
    if (!streams_) return exchange_->respond(response());
    send({{"type", "transcript.text.done"}, {"text", whole_.text()}});
    exchange_->end_events();
  }

 private:
  void send(const JsonFields& fields) { exchange_->send_event(JsonText::object(fields).text(), {}); }

  void send_deltas(const Transcript& part) {
    exchange_->begin_events();
    for (const Segment& segment : part.segments) {
      std::string_view delta = segment.text;
      if (whole_.segments.empty() && &segment == part.segments.data())
        delta.remove_prefix(delta.find(trimmed(delta)));
      send({{"type", "transcript.text.delta"}, {"delta", delta}});
    }
  }

  Response response() const {
    if (format_ == "text") return {200, "text/plain; charset=utf-8", whole_.text() + "\n"};
    if (format_ == "srt") return {200, "text/plain; charset=utf-8", whole_.srt()};
    if (format_ == "vtt") return {200, "text/vtt; charset=utf-8", whole_.vtt()};
    JsonFields fields{{"text", whole_.text()}};
    if (format_ == "verbose_json") {
      fields.insert(fields.end(), {{"task", options_.translate ? "translate" : "transcribe"},
                                   {"language", language_name(options_.translate ? "en" : whole_.language)},
                                   {"duration", whole_.seconds},
                                   {"segments", segments_as_json(whole_.segments)}});
    }
    fields.emplace_back("usage", JsonText::object({{"type", "duration"},
                                                   {"seconds", std::llround(std::ceil(whole_.seconds))}}));
    return Call::json_response(fields);
  }

  const Lease served_;
  const std::shared_ptr<Exchange> exchange_;  ///< Its body has the recording.
  const std::string format_;
  const bool streams_;
  TranscribeOptions options_;
  std::atomic<bool> is_dropped_ = false;
  Transcript whole_;
};

void answer_recording(const Call& call, bool translates) {
  const std::vector<FormPart> form = read_form(call.exchange->content_type(), call.exchange->body());
  const Field fields = fields_of(form);
  check_audio_names(fields);
  const Lease served = call.model_for(fields, ModelKind::transcriber);
  if (const auto files = std::ranges::count(form, "file", &FormPart::name); files != 1) {
    throw Refusal(400, files == 0 ? "file is required" : "a request takes one file",
                  files == 0 ? "missing_required_parameter" : "invalid_value", "file");
  }
  const auto pending = std::make_shared<TranscriptAnswer>(fields, translates, served, call.exchange);
  call.exchange->on_abandoned([weak = std::weak_ptr(pending)] {
    if (const auto abandoned = weak.lock()) abandoned->drop();
  });
  served->service->submit(SoundBytes{std::ranges::find(form, "file", &FormPart::name)->value, "file"},
                          pending->options(),
                          [pending](TranscriptUpdate update) { pending->hear(std::move(update)); });
}

}  // namespace

void transcribe(const Call& call) { answer_recording(call, false); }
void translate(const Call& call) { answer_recording(call, true); }

}  // namespace pestle::server::openai
