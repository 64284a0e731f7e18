#include <mpg123.h>

#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/work_watch.hpp"
#include "media/libraries.hpp"
#include "media/sound/decoders.hpp"

namespace pestle::media {
namespace {

struct Mpg123 {
  SharedLibrary library = sound_libraries.load("libmpg123.so.0", "libmpg123-0");
  decltype(&mpg123_new) create = library["mpg123_new"];
  decltype(&mpg123_delete) destroy = library["mpg123_delete"];
  decltype(&mpg123_param2) set = library["mpg123_param2"];
  decltype(&mpg123_open_feed) open_feed = library["mpg123_open_feed"];
  decltype(&mpg123_feed) feed = library["mpg123_feed"];
  decltype(&mpg123_read) read = library["mpg123_read"];
  decltype(&mpg123_getformat) get_format = library["mpg123_getformat"];
  decltype(&mpg123_strerror) strerror = library["mpg123_strerror"];
};

const Mpg123& mpg123() {
  static const Mpg123 loaded;
  return loaded;
}

/// As a player does, it passes over whatever is no frame: tags, padding and damage.
class Mp3Decoder final : public SoundSource {
 public:
  explicit Mp3Decoder(SeekableBytes bytes) : bytes_(std::move(bytes)) { start(); }

  int rate() const override { return rate_; }
  void rewind() override { start(); }

  std::size_t read(std::span<float> samples) override {
    while (true) {
      std::size_t written = 0;
      const int status = mpg123().read(handle_.get(), samples.data(), samples.size_bytes(), &written);
      require(status != MPG123_ERR);
      if (status == MPG123_NEW_FORMAT && find_rate() != rate_)
        fail("{}: the sample rate changes part way, which is not supported", bytes_.name());
      if (written > 0) return written / sizeof(float);
      if (status != MPG123_NEW_FORMAT && !feed()) return 0;
    }
  }

 private:
  void require(bool is_fine) const {
    if (!is_fine) fail("{}: the file is damaged: {}", bytes_.name(), mpg123().strerror(handle_.get()));
  }

  void start() {
    handle_.reset(mpg123().create(nullptr, nullptr));
    if (!handle_) throw std::bad_alloc();
    const long flags = MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_MONO_MIX | MPG123_SKIP_ID3V2;
    require(mpg123().set(handle_.get(), MPG123_ADD_FLAGS, flags, 0) == MPG123_OK &&
            mpg123().set(handle_.get(), MPG123_RESYNC_LIMIT, -1, 0) == MPG123_OK &&
            mpg123().open_feed(handle_.get()) == MPG123_OK);
    offset_ = 0;
    for (rate_ = 0; rate_ == 0; rate_ = find_rate()) {
      if (!feed()) fail("{}: the file is damaged: it has no MP3 frames", bytes_.name());
    }
  }

  /// 0 before the first frame.
  int find_rate() {
    long rate = 0;
    const int status = mpg123().get_format(handle_.get(), &rate, nullptr, nullptr);
    require(status != MPG123_ERR);
    return static_cast<int>(rate);
  }

  /// Returns false at the file's end.
  bool feed() {
    check_work();
    const std::int64_t count = bytes_.read_at(offset_, block_);
    offset_ += count;
    require(mpg123().feed(handle_.get(), reinterpret_cast<const unsigned char*>(block_.data()), count) ==
            MPG123_OK);
    return count > 0;
  }

  SeekableBytes bytes_;
  std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> handle_{nullptr, mpg123().destroy};
  std::vector<char> block_ = std::vector<char>(16384);
  std::int64_t offset_ = 0;
  int rate_ = 0;
};

}  // namespace

std::unique_ptr<SoundSource> open_mp3(SeekableBytes bytes) {
  return std::make_unique<Mp3Decoder>(std::move(bytes));
}

}  // namespace pestle::media
