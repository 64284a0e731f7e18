#include "quantizer/tuned_guesses.hpp"

#include "base/error.hpp"
#include "device/cache_files.hpp"
#include "formats/coded_tensors.hpp"
#include "formats/safetensors_writer.hpp"
#include "ir/constant_values.hpp"
#include "loading/fitted_drafter.hpp"
#include "loading/model_compilation.hpp"
#include "quantizer/calibration.hpp"
#include "quantizer/guess_fitting.hpp"
#include "quantizer/own_text.hpp"

namespace pestle::quantizer {
namespace {

constexpr double writing_share = 0.7;
constexpr int reader_bits = 4;

}  // namespace

std::filesystem::path fit_guesses(std::string_view model, cpu::CpuDevice& device, const Observer& observer,
                                  const Report& report) {
  const std::filesystem::path folder = find_supported_model(model, observer);
  const CompiledModel compiled = compile_model(folder, device, {.observer = observer});
  const Config config = read_model_config(folder);
  if (read_coded_bits(config))
    fail("{}: this model has its guesses already, from `pestle quantize`", folder.string());
  if (compiled.predictor)
    fail("{}: this model has a prediction head of its own, which is used instead", folder.string());
  std::filesystem::path file = tuned_guesses_file(device.options().cache_directory, compiled.plan);
  // So that a cache that cannot be written wastes no time.
  device::prepare_cache_folder(file.parent_path(), 0);

  const Subject subject(config, open_weights(folder, {}));
  const std::vector<Passage> passages =
      write_own_text(folder, subject, device.options(), [&](double share) { report(writing_share * share); });
  Algebra algebra(device);
  ThreadPool decoders(device.traits().threads);
  const ir::LoadedMatrix head(subject.head, subject.head.view.type, decoders);
  GuessFitting fitting(head.view(), algebra);
  Workbench reader(device, subject.plan(subject.hidden, device, reader_bits, calibration_step_tokens, 1));
  reader.pack(reader.all_kernels());
  std::span<const Passage> left = passages;
  for (const engine::Batch& batch : in_batches(passages, calibration_step_tokens)) {
    report(1 - (1 - writing_share) * static_cast<double>(left.size()) / static_cast<double>(passages.size()));
    reader.resume(batch, 0, {});
    reader.run(reader.kernels(reader.all_kernels()));
    left = fitting.add(left, reader.result());
  }
  fitting.finish([&](const TensorMap& tensors) {
    std::uint64_t bytes = 0;
    for (const auto& [name, tensor] : tensors) bytes += tensor.bytes.size() + 2 * name.size() + 256;
    device::write_cache_file(file, bytes, [&](const File& draft) { write_safetensors(draft, tensors); });
  });
  return file;
}

}  // namespace pestle::quantizer
