#include <future>

#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/npy_file.hpp"
#include "cli/progress.hpp"
#include "cli/text_source.hpp"
#include "formats/json_text.hpp"
#include "pestle/encoder.hpp"
#include "requests/encoding.hpp"

namespace pestle::cli {
namespace {

constexpr std::int64_t max_named_truncations = 3;
constexpr double bar_seconds = 0.1;

/// Counts the work, and tells of it on stderr.
class Report {
 public:
  Report(const TextSource& source, int context, bool shows_bar)
      : source_(source), context_(context), shows_bar_(shows_bar) {}

  std::int64_t tokens() const { return tokens_; }
  std::int64_t truncated() const { return truncated_; }

  void add(const TextSource::Batch& batch, const Encodings& encodings) {
    texts_ += std::ssize(batch.texts);
    for (const int count : encodings.tokens) tokens_ += count;
    for (const std::int64_t index : encodings.truncated) {
      if (++truncated_ > max_named_truncations) continue;
      report_warning(fmt::format("{}: truncated to the context of {} tokens",
                                 source_.place(batch.numbers[index]), context_));
    }
    if (shows_bar_ && clock_.seconds() >= next_bar_) show_bar();
  }

  void finish() const {
    if (truncated_ > max_named_truncations)
      report_warning(fmt::format("{} of {} texts were truncated to {} tokens", truncated_, texts_, context_));
    if (source_.is_stream() && can_show_status())
      note(fmt::format("{}, {} tokens, in {:.1f} s", describe_texts(), tokens_, clock_.seconds()));
  }

 private:
  std::string describe_texts() const { return fmt::format("{} text{}", texts_, texts_ == 1 ? "" : "s"); }

  void show_bar() {
    const double seconds = clock_.seconds();
    next_bar_ = seconds + bar_seconds;
    const std::string speed =
        fmt::format("{}, {:.0f} a second", describe_texts(), static_cast<double>(texts_) / seconds);
    const std::optional<double> done = source_.fraction();
    if (!done) return show_status(speed);
    show_status(fmt::format("{} {}%  {}, {:.0f} s left", progress_bar(*done), static_cast<int>(100 * *done),
                            speed, seconds * (1 - *done) / *done));
  }

  const TextSource& source_;
  int context_;
  bool shows_bar_;
  Stopwatch clock_;
  double next_bar_ = 0;
  std::int64_t texts_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t truncated_ = 0;
};

/// Writes one batch's embeddings on another thread, while the model computes the next.
class Output {
 public:
  explicit Output(const EmbedCommand& command) : is_one_object_(command.json) {
    if (command.output_file) file_.emplace(*command.output_file);
  }

  bool uses_terminal() const { return !file_ && output_is_terminal(); }

  void add(Encodings encodings) {
    wait();
    writing_ = std::async(std::launch::async, [this, encodings = std::move(encodings)] { write(encodings); });
  }

  void finish(int columns, const Report& report) {
    wait();
    if (file_) file_->finish(columns);
    if (!is_one_object_) return;
    print(fmt::format("{}],\"tokens\":{},\"truncated\":{}}}\n", has_begun_ ? "" : opening, report.tokens(),
                      report.truncated()));
  }

 private:
  static constexpr std::string_view opening = "{\"embeddings\":[";

  void wait() {
    if (writing_.valid()) writing_.get();
  }

  void write(const Encodings& encodings) {
    if (file_) return file_->add_rows(encodings.values);
    std::string text;
    for (std::size_t i = 0; i < encodings.tokens.size(); ++i) {
      if (is_one_object_) text += std::exchange(has_begun_, true) ? "," : opening;
      append_json(text, encodings.row(i));
      if (!is_one_object_) text += '\n';
    }
    print_beside_status(text);
  }

  bool is_one_object_;
  bool has_begun_ = false;
  std::optional<NpyFile> file_;
  std::future<void> writing_;  ///< Last, so that it is waited for first.
};

}  // namespace

void execute(const EmbedCommand& command) {
  utf8::require_valid(command.prefix.value_or(""), "--prefix");
  TextSource source(command);
  Output output(command);
  Encoder encoder = Encoder::load(command.model, for_encoder(command.load));
  if (encoder.kind() != ModelKind::embedder && encoder.dimensions() > 1) {
    fail("{}: this is a sequence classifier with {} labels, which gives no embeddings", command.model,
         encoder.dimensions());
  }
  if (encoder.kind() != ModelKind::embedder)
    fail("{}: this is a cross-encoder, which gives no embeddings; use `pestle rerank`", command.model);
  const EncoderOptions options{.prefix = command.prefix,
                               .dimensions = command.dimensions,
                               .cancel = &interrupt_flag(),
                               .input_type = command.input_type};
  // With no texts, this only checks the options.
  const int columns = encoder.embed(std::span<const std::string>(), options).columns;

  const int context = encoder.info().context;
  Report report(source, context, source.is_stream() && can_show_status() && !output.uses_terminal());
  for (TextSource::Batch batch = source.next(context); !batch.texts.empty(); batch = source.next(context)) {
    // If a text fails, those before it run again without it, so that their results are not lost.
    std::optional<Error> failure;
    while (!batch.texts.empty()) {
      try {
        Encodings encodings = encoder.embed(batch.texts, options);
        report.add(batch, encodings);
        output.add(std::move(encodings));
        break;
      } catch (const InputError& error) {
        failure = error.at(source.place(batch.numbers[error.index()]));
        batch.texts.resize(error.index());
      }
    }
    if (failure) throw Error(*failure);
  }
  output.finish(columns, report);
  report.finish();
}

}  // namespace pestle::cli
