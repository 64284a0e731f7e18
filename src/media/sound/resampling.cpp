#include <soxr.h>

#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "media/libraries.hpp"
#include "media/sound/sound_source.hpp"

namespace pestle::media {
namespace {

constexpr std::size_t resampled_block = 4096;

struct Soxr {
  SharedLibrary library = sound_libraries.load("libsoxr.so.0", "libsoxr0");
  decltype(&soxr_create) create = library["soxr_create"];
  decltype(&soxr_process) process = library["soxr_process"];
  decltype(&soxr_delete) destroy = library["soxr_delete"];
  /// The library builds tables that all resamplers share, and guards them only if it has OpenMP.
  std::mutex tables;
};

Soxr& libsoxr() {
  static Soxr loaded;
  return loaded;
}

/// It has the library's default quality, which is librosa's too.
class Resampler final : public SoundSource {
 public:
  Resampler(std::unique_ptr<SoundSource> source, int rate) : source_(std::move(source)), rate_(rate) {
    start();
  }

  int rate() const override { return rate_; }

  void rewind() override {
    source_->rewind();
    start();
  }

  std::size_t read(std::span<float> samples) override {
    while (true) {
      if (unread_.empty() && !is_draining_) {
        unread_ = std::span(block_).first(source_->read(block_));
        is_draining_ = unread_.empty();
      }
      std::size_t taken = 0;
      std::size_t written = 0;
      const std::scoped_lock lock(libsoxr().tables);
      require(libsoxr().process(state_.get(), is_draining_ ? nullptr : unread_.data(), unread_.size(), &taken,
                                samples.data(), samples.size(), &written));
      unread_ = unread_.subspan(taken);
      if (written > 0 || is_draining_) return written;
    }
  }

 private:
  static void require(soxr_error_t error) {
    if (error != nullptr) fail("the sound cannot be resampled: {}", error);
  }

  void start() {
    soxr_error_t error = nullptr;
    const std::scoped_lock lock(libsoxr().tables);
    state_.reset(libsoxr().create(source_->rate(), rate_, 1, &error, nullptr, nullptr, nullptr));
    require(error);
    unread_ = {};
    is_draining_ = false;
  }

  std::unique_ptr<SoundSource> source_;
  int rate_;
  std::unique_ptr<std::remove_pointer_t<soxr_t>, decltype(&soxr_delete)> state_{nullptr, libsoxr().destroy};
  std::vector<float> block_ = std::vector<float>(resampled_block);
  std::span<const float> unread_;
  bool is_draining_ = false;
};

}  // namespace

std::unique_ptr<SoundSource> resample(std::unique_ptr<SoundSource> source, int rate) {
  if (source->rate() == rate) return source;
  return std::make_unique<Resampler>(std::move(source), rate);
}

}  // namespace pestle::media
