#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <string>

#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "cli/progress.hpp"
#include "loading/model_compilation.hpp"
#include "models/encoders/encoders.hpp"
#include "requests/speech/transcript_formats.hpp"

namespace pestle::cli {
namespace {

constexpr double seconds_between_notes = 10;

std::string minutes_and_seconds(double seconds) {
  const long whole = std::lround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

/// A bar on a terminal, and elsewhere a line now and then.
class ListeningProgress {
 public:
  void show(const Transcript& part) {
    if (part.done_seconds >= part.seconds || part.is_cancelled) return;
    const double fraction = part.done_seconds / part.seconds;
    const std::string amount =
        fmt::format("{}%, {} of {}", static_cast<int>(100 * fraction), minutes_and_seconds(part.done_seconds),
                    minutes_and_seconds(part.seconds));
    if (can_show_status()) {
      show_status(fmt::format("{} {}", progress_bar(fraction), amount));
    } else if (since_note_.seconds() >= seconds_between_notes) {
      note(fmt::format("transcribed {}", amount));
      since_note_ = {};
    }
  }

 private:
  Stopwatch since_note_;
};

CueFormat cue_format_of(const std::string& format) {
  if (format == "srt") return CueFormat::srt;
  return format == "vtt" ? CueFormat::vtt : CueFormat::line;
}

}  // namespace

void execute(const TranscribeCommand& command) {
  if (command.load.parallel) reject_argument("a Whisper model cannot be split; leave out --parallel");
  if (command.file == "-" && input_is_terminal())
    reject_argument("standard input is a terminal; name a file of sound");
  // These two before the model is loaded, which may take minutes.
  if (command.file != "-" && ::access(command.file.c_str(), R_OK) != 0)
    fail("{}: cannot open: {}", command.file, errno_text());
  if (models::read_kind(find_supported_model(command.model, command.load.observer)) !=
      ModelKind::transcriber) {
    fail(
        "{}: this model reads text, and cannot transcribe; use a Whisper model, such as openai/whisper-small",
        command.model);
  }
  Model model = load_model(command.model, command.load, 0);

  const bool as_json = command.format == "json";
  TranscribeOptions options = command.options;
  options.timestamps = command.format != "text";
  CueWriter writer(cue_format_of(command.format));
  ListeningProgress progress;
  const Transcript transcript =
      model.transcribe(std::filesystem::path(command.file), options, [&](const Transcript& part) {
        if (!as_json) print(writer.write(part.segments));
        progress.show(part);
      });
  if (transcript.is_cancelled) throw Error("cancelled", Error::Kind::cancelled);
  if (transcript.segments.empty()) note("no speech was heard");
  if (!as_json) return;
  print_json({{"text", transcript.text()},
              {"language", transcript.language.empty() ? JsonText(std::nullopt) : transcript.language},
              {"duration", transcript.seconds},
              {"segments", segments_as_json(transcript.segments)}});
}

}  // namespace pestle::cli
