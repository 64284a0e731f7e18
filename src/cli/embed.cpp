#include <future>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/npy_file.hpp"
#include "cli/text_report.hpp"
#include "cli/text_source.hpp"
#include "formats/json_text.hpp"
#include "pestle/encoder.hpp"

namespace pestle::cli {
namespace {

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

  void finish(int columns, const TextReport& report) {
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
  if (encoder.kind() != ModelKind::embedder && encoder.kind() != ModelKind::reranker) {
    fail("{}: this is a {} classifier with {} labels, which gives no embeddings; use `pestle classify`",
         command.model, encoder.kind() == ModelKind::classifier ? "sequence" : "token", encoder.dimensions());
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
  TextReport report(source, context, output.uses_terminal());
  source.for_each_batch(context, [&](const TextSource::Batch& batch) {
    Encodings encodings = encoder.embed(batch.texts, options);
    report.add(batch, encodings);
    output.add(std::move(encodings));
  });
  output.finish(columns, report);
  report.finish();
}

}  // namespace pestle::cli
