#include "engine/disk/disk_pages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "engine/disk/part_file.hpp"
#include "engine/disk/part_layout.hpp"
#include "engine/disk/part_reader.hpp"

namespace pestle::engine {
namespace {

/// What is restored between two steps: several pages, but not so many bytes that the replies stutter.
constexpr std::int64_t pages_at_once = 8;
constexpr std::int64_t least_bytes_ahead = 16 << 20;
constexpr std::int64_t most_bytes_ahead = 128 << 20;

template <class Range>
void append_bytes(std::string& text, const Range& range) {
  text.append(reinterpret_cast<const char*>(range.data()), std::span(range).size_bytes());
}

class DiskPages final : public PageStore {
 public:
  DiskPages(const PagePool& pool, Executor& executor, const compiler::Plan& plan, DiskCache& cache,
            const std::string& identity)
      : pool_(pool),
        executor_(executor),
        cache_(cache),
        layout_(plan, executor.device()),
        model_(sha256(fmt::format("{}\n{}{}", part_file_version, layout_.describe(), identity))),
        bytes_ahead_(std::clamp(pages_at_once * plan.page_bytes, least_bytes_ahead, most_bytes_ahead)) {}

  bool has(Sequence& sequence, PagePart which) override {
    return layout_.bytes(which.part) == 0 || cache_.folder().has(name_of(sequence, which));
  }

  void save(Sequence& sequence, PagePart which, bool is_new) override {
    const auto [index, part] = which;
    if (layout_.bytes(part) == 0) return;
    if (!sequence.stored.used) sequence.stored.used = std::chrono::system_clock::now();
    const PageId page = sequence.pages[index];
    const auto copy = [this, page, part = part, serial = pool_.serial(page)](std::span<std::byte> to) {
      // After a step that failed, pages may be published that were never computed.
      if (pool_.serial(page) != serial || !pool_.has(page, part) || executor_.has_failed()) return false;
      download(page, part, to);
      return true;
    };
    // A page is of no use without those before it, so it has to go first.
    const PrefixFolder::Time used = *sequence.stored.used - std::chrono::microseconds(index);
    cache_.save({name_of(sequence, which), layout_.bytes(part), used, is_new, copy});
  }

  void start_restoring(Sequence& sequence, std::span<const PagePart> parts) override {
    sequence_ = &sequence;
    parts_.clear();
    restored_ = 0;
    std::vector<PartReader::Order> orders;
    for (const PagePart which : parts) {
      if (layout_.bytes(which.part) == 0) continue;
      parts_.push_back(which);
      orders.push_back({cache_.folder().path_of(name_of(sequence, which)), layout_.bytes(which.part)});
    }
    try {
      reader_.emplace(std::move(orders), bytes_ahead_);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): with no thread, it is computed.
    }
  }

  std::optional<Outcome> restore_some() override {
    if (!reader_) return Outcome{0};
    for (const PartFile& file : reader_->take()) {
      const PagePart which = parts_[restored_++];
      if (file.state == PartFile::State::damaged) cache_.note_damage(name_of(*sequence_, which));
      if (file.state != PartFile::State::sound) return Outcome{which.index};
      upload(file.bytes(), sequence_->pages[which.index], which.part);
    }
    return restored_ == parts_.size() ? std::optional(Outcome{}) : std::nullopt;
  }

  void wait() override {
    if (reader_) reader_->wait(std::chrono::milliseconds(5));
  }

  void stop_restoring() override { reader_.reset(); }

 private:
  std::string name_of(Sequence& sequence, PagePart which) const {
    std::vector<Digest>& keys = sequence.stored.keys;
    while (std::ssize(keys) <= which.index) {
      std::string text;
      if (keys.empty()) {
        append_bytes(text, model_);
        append_bytes(text, sequence.sharing.stored_salt.value());
        text += sequence.is_long ? 'L' : 'S';
      } else {
        append_bytes(text, keys.back());
      }
      append_bytes(
          text, std::span(sequence.tokens).subspan(keys.size() * device::page_tokens, device::page_tokens));
      const Digest pictures = sequence.pictures.key_before((std::ssize(keys) + 1) * device::page_tokens);
      if (pictures != Digest{}) append_bytes(text, pictures);
      keys.push_back(sha256(text));
    }
    return part_file_name(keys[which.index], which.part);
  }

  void download(PageId page, Part part, std::span<std::byte> to) const {
    for (const auto& [frame, offset, bytes] : layout_.extents(part)) {
      executor_.download_frame(pool_.frames(page, part)[frame], offset, to.first(bytes));
      to = to.subspan(bytes);
    }
    executor_.device().finish();
  }

  void upload(std::span<const std::byte> from, PageId page, Part part) const {
    for (const auto& [frame, offset, bytes] : layout_.extents(part)) {
      executor_.upload_frame(from.first(bytes), pool_.frames(page, part)[frame], offset);
      from = from.subspan(bytes);
    }
    executor_.device().finish();
  }

  const PagePool& pool_;
  Executor& executor_;
  DiskCache& cache_;
  PartLayout layout_;
  Digest model_;
  std::int64_t bytes_ahead_;

  // What is being restored.
  Sequence* sequence_ = nullptr;
  std::vector<PagePart> parts_;
  std::size_t restored_ = 0;
  std::optional<PartReader> reader_;
};

}  // namespace

void keep_pages_on_disk(Scheduler& scheduler, Executor& executor, const compiler::Plan& plan,
                        DiskCache& cache, const std::string& identity) {
  scheduler.use_store(std::make_unique<DiskPages>(scheduler.pool(), executor, plan, cache, identity));
}

}  // namespace pestle::engine
