// A linear map predicts the head's next input from its last one and the token that followed. That gives rough
// logits for the commonest tokens and a few others, at a hundredth or two of a step's cost.
#include "loading/fitted_drafter.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/error.hpp"
#include "blas/chosen_panels.hpp"
#include "cpu/matrix_packer.hpp"
#include "device/cache_files.hpp"
#include "engine/distribution.hpp"
#include "engine/speculation/guess_poll.hpp"
#include "formats/coded_tensors.hpp"
#include "formats/guess_tensors.hpp"
#include "formats/safetensors.hpp"

namespace pestle {
namespace {

/// Of the commonest tokens, those with the largest predicted logits are candidates.
constexpr std::int64_t nominees = 16;
constexpr const char* guesses_folder = "guesses";
constexpr const char* guesses_ending = ".guesses";

class GuessTensors {
 public:
  explicit GuessTensors(const TensorMap& tensors) : tensors_(tensors) {}

  template <class Value>
  std::vector<Value> list(const char* name, Range sizes) const {
    const StoredTensor& tensor = find(name);
    if (tensor.type_name != (std::is_integral_v<Value> ? "I32" : "F32") || tensor.shape.size() != 1 ||
        tensor.shape[0] < sizes.begin || tensor.shape[0] >= sizes.end)
      reject(name, "has the wrong type or shape");
    std::vector<Value> values = values_of<Value>(tensor);
    tensor.file->require_unchanged();
    return values;
  }

  std::vector<TokenId> ids(const char* name, Range sizes, Range allowed) const {
    std::vector<TokenId> values = list<TokenId>(name, sizes);
    if (std::ranges::any_of(values, [&](TokenId id) { return id < allowed.begin || id >= allowed.end; }))
      reject(name, "names a token that is outside the vocabulary");
    return values;
  }

  device::WeightSource matrix(const char* name, std::int64_t outputs, std::int64_t inputs,
                              std::int64_t offset) const {
    const StoredTensor& tensor = find(name);
    if (!tensor.coded || tensor.coded->is_transposed || tensor.shape != std::vector{outputs, inputs})
      reject(name, "has the wrong type or shape");
    return {{{DType::f32, outputs, inputs, false, tensor.coded->coding}, offset},
            {ir::with_codes({.file = tensor.file, .name = name}, *tensor.coded)}};
  }

 private:
  [[noreturn]] void reject(const char* name, std::string_view problem) const {
    fail("{}: tensor \"{}\" {}; quantize or tune the model again, or use --draft ngram",
         tensors_.begin()->second.file->path().string(), name, problem);
  }

  const StoredTensor& find(const char* name) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) reject(name, "is missing");
    return found->second;
  }

  const TensorMap& tensors_;
};

class FittedDrafter final : public engine::Drafter {
 public:
  FittedDrafter(const GuessTensors& tensors, const device::Linear& head, const engine::Executor& target,
                cpu::CpuDevice& device)
      : target_(target),
        device_(device),
        hidden_(head.x),
        head_(cpu::packed_in(target.weights(), head.weight)),
        width_(head_.layout.inputs),
        vocabulary_(head_.layout.outputs),
        offset_(tensors.list<float>(guess_tensors::offset, {width_, width_ + 1})),
        common_(tensors.ids(guess_tensors::tokens, {1, vocabulary_ + 1}, {0, vocabulary_})),
        poll_(tensors.ids(guess_tensors::text, {0, guess_tensors::max_text_tokens + 1},
                          {guess_tensors::end_of_passage, vocabulary_}),
              vocabulary_),
        common_places_(vocabulary_, -1),
        inputs_(2 * width_),
        groups_(blas::plain_input_room * ceil_div(width_, group_size)),
        common_logits_(common_.size()),
        logits_(vocabulary_) {
    const device::WeightSource map = tensors.matrix(guess_tensors::map, width_, 2 * width_, 0);
    const device::WeightSource rows = tensors.matrix(guess_tensors::head, std::ssize(common_), width_,
                                                     device.packed_bytes(map.matrix.format));
    weights_ =
        device.pack(std::array{map, rows}, rows.matrix.offset + device.packed_bytes(rows.matrix.format), {});
    map_ = cpu::packed_in(*weights_, map.matrix);
    common_head_ = cpu::packed_in(*weights_, rows.matrix);
    for (std::int32_t place = 0; place < std::ssize(common_); ++place) common_places_[common_[place]] = place;
    panels_.reserve(engine::GuessPoll::max_candidates);
  }

  engine::Acceptance usual_acceptance() const override { return engine::GuessPoll::usual_acceptance; }

  void begin(const engine::Sequence& sequence, std::int64_t /*final_length*/) override {
    states_.try_emplace(&sequence, width_);
  }

  void end(const engine::Sequence& sequence) override { states_.erase(&sequence); }

  void settle(const engine::Sequence& sequence, Range rows) override {
    target_.read_row(hidden_, rows.end - 1, states_.at(&sequence));
  }

  bool guess(std::span<engine::Draft> drafts) override {
    device_.with_threads([&](ThreadPool& pool) {
      for (engine::Draft& draft : drafts) guess_one(draft, pool);
    });
    return true;
  }

 private:
  blas::Product product(const float* x, const blas::PackedMatrix& weights, float* out,
                        const float* bias = nullptr) {
    return {.rows = 1, .x = x, .weights = weights, .bias = bias, .out = out, .groups = groups_.data()};
  }

  void guess_one(engine::Draft& draft, ThreadPool& pool) {
    std::vector<float>& state = states_.at(draft.sequence);
    std::ranges::copy(state, inputs_.begin());
    unpack_row(head_, draft.sequence->tokens.back(), &inputs_[width_]);
    multiply(product(inputs_.data(), map_, state.data(), offset_.data()), device_.isa(), pool);
    multiply(product(state.data(), common_head_, common_logits_.data()), device_.isa(), pool);

    poll_.open(draft);
    nominate_common_tokens(draft);
    score_candidates(state.data(), pool);
    poll_.close(logits_, draft);
  }

  void nominate_common_tokens(const engine::Draft& draft) {
    for (std::size_t place = 0; place < common_.size(); ++place) {
      if (std::isnan(common_logits_[place]) || !draft.allows(common_[place]))
        common_logits_[place] = -std::numeric_limits<float>::infinity();
    }
    std::array<TokenId, nominees> best{};
    const std::span<TokenId> places = std::span(best).first(std::min(nominees, std::ssize(common_)));
    engine::rank_largest(common_logits_, places);
    for (const TokenId place : places) poll_.nominate(common_[place]);
  }

  /// Those that are not common are looked up in the model's own head.
  void score_candidates(const float* state, ThreadPool& pool) {
    panels_.clear();
    for (const TokenId token : poll_.candidates()) {
      if (common_places_[token] < 0) panels_.push_back(token / blas::panel_width);
    }
    std::ranges::sort(panels_);
    panels_.erase(std::ranges::unique(panels_).begin(), panels_.end());
    if (head_.layout.quantized())
      with_isa(device_.isa(), [&]<Isa isa> { blas::quantize_inputs<isa>(state, head_, groups_.data()); });
    multiply_chosen(product(state, head_, logits_.data()), 0, panels_, device_.isa(), pool);
    for (const TokenId token : poll_.candidates()) {
      if (common_places_[token] >= 0) logits_[token] = common_logits_[common_places_[token]];
    }
  }

  const engine::Executor& target_;
  cpu::CpuDevice& device_;
  device::Operand hidden_;
  blas::PackedMatrix head_;
  std::int64_t width_;
  std::int64_t vocabulary_;
  std::vector<float> offset_;
  std::vector<TokenId> common_;
  engine::GuessPoll poll_;
  std::vector<std::int32_t> common_places_;  ///< For each token; -1 if it is not common.
  std::unique_ptr<device::Buffer> weights_;
  blas::PackedMatrix map_;
  blas::PackedMatrix common_head_;
  /// The head's input before each sequence's last token: the model's own, or after a guess the predicted one.
  std::unordered_map<const engine::Sequence*, std::vector<float>> states_;

  std::vector<float> inputs_;
  std::vector<blas::InputGroup> groups_;
  std::vector<float> common_logits_;
  std::vector<float> logits_;
  std::vector<std::int32_t> panels_;
};

}  // namespace

std::filesystem::path tuned_guesses_file(const std::filesystem::path& cache, const compiler::Plan& plan) {
  const auto head =
      std::ranges::find(plan.weights, plan.head.value().weight.offset,
                        [](const device::WeightSource& source) { return source.matrix.offset; });
  const std::shared_ptr<const MappedFile>& file = head->parts.front().file;
  return cache / guesses_folder / (device::digest("1 " + (file ? file->version() : "")) + guesses_ending);
}

TensorMap read_tuned_guesses(const std::filesystem::path& file) {
  TensorMap tensors = read_safetensors(file);
  if (tensors.empty()) fail("{}: this file has no guesses; tune the model again", file.string());
  join_coded_parts(tensors);
  return tensors;
}

std::vector<CacheEntry> list_tuned_guesses(const std::filesystem::path& cache) {
  if (cache.empty()) return {};
  return device::list_cache_files(cache / guesses_folder, guesses_ending, "pestle tune --guesses");
}

std::unique_ptr<engine::Drafter> make_fitted_drafter(const TensorMap& tensors, const device::Linear& head,
                                                     const engine::Executor& target, cpu::CpuDevice& device) {
  return std::make_unique<FittedDrafter>(GuessTensors(tensors), head, target, device);
}

}  // namespace pestle
