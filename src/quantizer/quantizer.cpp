#include "quantizer/quantizer.hpp"
#include "models/towers/tower.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "device/cache_files.hpp"
#include "formats/coded_tensors.hpp"
#include "formats/gguf/model.hpp"
#include "loading/model_compilation.hpp"
#include "models/encoders/heads.hpp"
#include "models/registry.hpp"
#include "quantizer/calibration.hpp"
#include "quantizer/divergence.hpp"
#include "quantizer/guess_fitting.hpp"
#include "quantizer/own_text.hpp"
#include "quantizer/sensitivity.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::quantizer {
namespace {

/// Raise it whenever the bytes that are written would change, so that no run resumes another method's work.
constexpr int method_version = 1;
constexpr int teacher_bits = 8;
/// The first passages are kept out of calibration: some to measure sensitivities on, and some for the report.
constexpr std::int64_t probe_passages = 6;
constexpr std::int64_t probe_tokens = 96;
constexpr std::int64_t report_passages = 6;
/// The rough model has only to show what its errors are like, and reads this fraction of the text.
constexpr std::int64_t rough_share = 5;
constexpr std::int64_t most_users_tokens = 32768;

TensorMap open_original(const std::filesystem::path& folder, const Config& config, const Observer& observer) {
  models::require_supported(config);
  models::refuse_task_head(config);
  if (models::is_encoder_family(config))
    fail("{}: this is an encoder, which generates no text to calibrate on; run it with --quant q8",
         folder.string());
  if (const std::optional<int> bits = read_coded_bits(config))
    fail("{}: this model is stored as q{} already; quantize the one that it was made from", folder.string(),
         *bits);
  TensorMap tensors = open_weights(folder, {.observer = observer});
  if (has_foreign_codes(tensors))
    fail("{}: this model is quantized already, and runs as it is; quantize the one that it was made from",
         folder.string());
  for (const auto& [name, tensor] : tensors) {
    if (tensor.update || tensor.is_resized)
      fail("{}: this folder has an adapter; merge it first, or quantize the base model and use --lora",
           folder.string());
    if (coded_name(name) || name.starts_with(own_tensor_prefix))
      fail("{}: the name of tensor \"{}\" means something else in a quantized model", folder.string(), name);
  }
  return tensors;
}

/// Everything that the result depends on, short of reading the weights.
std::string describe_job(const std::filesystem::path& folder, const TensorMap& tensors,
                         const QuantizeOptions& options) {
  std::set<std::string> files;
  for (const auto& [name, tensor] : tensors) files.insert(tensor.file->version());
  for (const std::filesystem::path& path : files_beside_weights(folder))
    files.insert(MappedFile(folder / path).version());
  std::string job = fmt::format("{} {} {}\n{}", method_version, options.quant,
                                device::digest(options.calibration), read_json_text(folder / "config.json"));
  for (const std::string& file : files) job += file + '\n';
  return job;
}

std::uint64_t bytes_in(const TensorMap& tensors) {
  std::uint64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.bytes.size();
  return bytes;
}

class Job {
 public:
  Job(const std::filesystem::path& folder, const std::filesystem::path& output, int bits,
      const cpu::CpuOptions& processor, const QuantizeOptions& options)
      : folder_(folder),
        output_(output),
        bits_(bits),
        options_(options),
        config_(Config::read(folder / "config.json")),
        checkpoint_(open_original(folder, config_, options.observer)),
        bytes_(bytes_in(checkpoint_)),
        subject_(config_, checkpoint_, options.observer),
        device_(processor),
        algebra_(device_),
        work_(output, describe_job(folder, checkpoint_, options)) {}

  QuantizeResult run() {
    const std::vector<Passage> own = own_text();
    const std::span<const Passage> unseen = std::span(own).first(probe_passages + report_passages);
    const std::vector<Passage> passages = with_users_text(std::span(own).subspan(unseen.size()));
    TensorMap stored = calibrate_on(passages, unseen.first(probe_passages));
    const Divergence divergence = compare_models(subject_, subject_of(stored), unseen.last(report_passages),
                                                 algebra_, task("measuring the result", 0.95, 0.99));
    keep_tower(stored);
    task("writing the model", 0.99, 1)(0);
    const std::uint64_t file_bytes = work_.publish(folder_, stored, bits_, options_.observer);
    options_.observer.report({"quantizing", bytes_, bytes_});
    return {file_bytes, compile_model(output_, device_, {}).streamed_bytes, divergence.mean(),
            static_cast<double>(divergence.same_best) / static_cast<double>(divergence.rows)};
  }

 private:
  /// For a task that takes the work from one share to another.
  Report task(std::string_view name, double from, double to) const {
    return [=, this](double share) {
      options_.observer.throw_if_cancelled();
      const double done = (from + share * (to - from)) * static_cast<double>(bytes_);
      options_.observer.report({name, static_cast<std::uint64_t>(done), bytes_});
    };
  }

  /// Text cannot calibrate it, so it is stored as it was, and rounded when it is first used.
  void keep_tower(TensorMap& stored) const {
    if (!models::has_tower(config_)) return;
    for (const auto& [name, tensor] : checkpoint_) {
      if (models::is_tower_tensor(name)) stored.emplace(name, tensor);
    }
  }

  Subject subject_of(TensorMap stored) const {
    join_coded_parts(stored);
    Subject quantized(config_, stored);
    quantized.bits = bits_;
    return quantized;
  }

  std::vector<Passage> own_text() {
    if (const std::optional<TensorMap> saved = work_.find("text"); saved && saved->contains("passages")) {
      std::vector<Passage> passages = passages_from(values_of<TokenId>(saved->at("passages")), subject_);
      if (std::ssize(passages) > probe_passages + report_passages) return passages;
    }
    std::vector<Passage> passages =
        write_own_text(folder_, subject_, device_.options(), task("writing text", 0, 0.25));
    work_.save("text", {{"passages", tensor_of(as_numbers(passages))}});
    return passages;
  }

  std::vector<Passage> with_users_text(std::span<const Passage> own) const {
    std::vector<Passage> passages(own.begin(), own.end());
    if (options_.calibration.empty()) return passages;
    const std::vector<TokenId> tokens = text::Tokenizer::load(folder_).encode(options_.calibration);
    if (std::ranges::any_of(tokens, [&](TokenId token) { return token >= subject_.head.view.rows; }))
      fail("the calibration text has a token that is outside the model's vocabulary");
    std::ranges::move(cut_into_passages(tokens, subject_, most_users_tokens), std::back_inserter(passages));
    return passages;
  }

  TensorMap calibrate_on(std::span<const Passage> passages, std::span<const Passage> probes) {
    Workbench teacher(device_,
                      subject_.plan(subject_.hidden, device_, teacher_bits, calibration_step_tokens, 1));
    std::vector<Unit> units = find_units(subject_, checkpoint_, teacher.plan());
    Widths widths = even_widths(units, subject_, teacher.plan(), bits_);
    if (bits_ < 8) {
      find_sensitivities(units, teacher, widths, passages, probes);
      share_out_bits(units, bits_, widths);
    }
    std::optional<GuessFitting> guesses;
    std::span<const Passage> unfitted = passages;
    const auto on_hidden = [&](const ConstRows& hidden) {
      if (!guesses) guesses.emplace(subject_.head.view, algebra_);  // By now the layers' memory is free.
      unfitted = guesses->add(unfitted, hidden);
    };
    TensorMap stored =
        calibrate(subject_, checkpoint_, teacher, {"final", passages, widths, on_hidden}, work_, algebra_,
                  task("quantizing the layers", bits_ < 8 ? 0.55 : 0.25, 0.92));
    task("fitting guesses", 0.92, 0.95)(0);
    guesses.value().finish([&](const TensorMap& tensors) { stored.merge(work_.save("guesses", tensors)); });
    return stored;
  }

  void find_sensitivities(std::span<Unit> units, Workbench& teacher, const Widths& widths,
                          std::span<const Passage> passages, std::span<const Passage> probes) {
    std::optional<TensorMap> saved = work_.find("sensitivities");
    if (!saved) {
      std::vector<Passage> some;
      for (std::size_t i = 0; i < passages.size(); i += rough_share) some.push_back(passages[i]);
      TensorMap rough = calibrate(subject_, checkpoint_, teacher, {"rough", some, widths}, work_, algebra_,
                                  task("quantizing roughly", 0.25, 0.38));
      join_coded_parts(rough);
      std::vector<Passage> starts(probes.begin(), probes.end());
      for (auto& [tokens, prompt_length] : starts)
        tokens.resize(std::min(std::ssize(tokens), prompt_length + probe_tokens));
      const std::vector<float> found =
          measure_sensitivities(units, {config_, checkpoint_, rough, bits_}, starts, algebra_,
                                task("measuring each matrix's sensitivity", 0.38, 0.55));
      saved = work_.save("sensitivities", {{"units", tensor_of(found)}});
    }
    work_.forget("rough");
    const std::vector<float> found = values_of<float>(saved->at("units"));
    for (std::size_t i = 0; i < units.size(); ++i) units[i].sensitivity = found.at(i);
  }

  std::filesystem::path folder_;
  std::filesystem::path output_;
  int bits_;
  const QuantizeOptions& options_;
  Config config_;
  TensorMap checkpoint_;
  std::uint64_t bytes_;
  Subject subject_;
  cpu::CpuDevice device_;
  Algebra algebra_;
  WorkFolder work_;
};

}  // namespace

QuantizeResult quantize_model(std::string_view model, const std::filesystem::path& output,
                              const QuantizeOptions& options) {
  const std::optional<int> bits = bits_named(options.quant);
  if (!bits)
    reject_argument("quantization \"{}\" cannot be written; choose q3, q4, q5, q6 or q8", options.quant);
  if (output.empty()) reject_argument("the output needs the name of a folder");
  const cpu::CpuDevice threads(
      {.isa = choose_isa(options.isa), .threads = options.threads, .share_threads = true});
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  if (gguf::is_model_file(folder))
    fail("{}: this is a GGUF file, which runs as it is; quantize the safetensors that it was made from",
         folder.string());
  return Job(folder, output, *bits, threads.options(), options).run();
}

}  // namespace pestle::quantizer
