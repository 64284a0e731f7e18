#include "cpu/pack_weights.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "cpu/matrix_packer.hpp"
#include "device/weight_cache.hpp"

namespace pestle::cpu {
namespace {

/// Change it whenever packed bytes would change.
constexpr std::string_view layout_name = "cpu panels 2";
/// Files are written in whole multiples of this, which lets the kernel cache and map them in huge pages.
constexpr std::int64_t huge_page_bytes = 2 << 20;
constexpr std::int64_t batch_bytes = 4 * huge_page_bytes;

bool any_quantized(std::span<const device::WeightSource> sources) {
  return std::ranges::any_of(sources, [](const device::WeightSource& source) {
    return source.matrix.format.bits != 0 && !source.matrix.format.screen;
  });
}

/// Otherwise the checkpoint would stay resident beside its packed copy.
void release_pages(const device::WeightSource& source) {
  for (const ir::Constant& part : source.parts) {
    if (part.file) part.file->release_pages();
  }
}

void require_finite(std::span<const device::WeightSource> sources, std::uint64_t bytes,
                    const Observer& observer) {
  for (const device::WeightSource& source : sources) {
    observer.throw_if_cancelled();
    observer.report({"checking weights", static_cast<std::uint64_t>(source.matrix.offset), bytes});
    for (const ir::Constant& part : source.parts) part.require_finite();
    release_pages(source);
  }
  observer.report({"checking weights", bytes, bytes});
}

/// Packs the matrices in order, each piece to where `place` says.
void pack_all(std::span<const device::WeightSource> sources, std::int64_t total_bytes, ThreadPool& pool,
              const Observer& observer, Place place) {
  const bool quantizing = any_quantized(sources);
  const auto report = [&, total = static_cast<std::uint64_t>(total_bytes)](std::uint64_t done) {
    observer.report({quantizing ? "quantizing weights" : "packing weights", done, total});
  };
  std::uint64_t done = 0;
  for (const device::WeightSource& source : sources) {
    pack_matrix(source, batch_bytes, pool, [&](std::int64_t bytes) {
      observer.throw_if_cancelled();
      report(std::exchange(done, done + bytes));
      return place(bytes);
    });
    release_pages(source);
  }
  report(done);
}

void pack_to_file(std::span<const device::WeightSource> sources, std::int64_t bytes,
                  const device::WeightCacheFile& cache, ThreadPool& pool, const Observer& observer) {
  const device::WeightCacheFile::Draft draft(cache);
  std::vector<std::byte> pending;
  pack_all(sources, bytes, pool, observer, [&](std::int64_t size) {
    const std::int64_t whole = std::ssize(pending) / huge_page_bytes * huge_page_bytes;
    draft.append(std::span(pending).first(whole));
    pending.erase(pending.begin(), pending.begin() + whole);
    pending.resize(pending.size() + size);
    return pending.data() + pending.size() - size;
  });
  draft.append(pending);
  draft.publish();
}

}  // namespace

std::unique_ptr<HostBuffer> pack_weights(std::span<const device::WeightSource> sources, std::int64_t bytes,
                                         const std::filesystem::path& cache_directory, ThreadPool& pool,
                                         const Observer& observer) {
  const device::WeightCacheFile cache(cache_directory, layout_name, sources, bytes);
  std::unique_ptr<MappedFile> file = cache.open();
  if (!file && any_quantized(sources)) require_finite(sources, bytes, observer);
  if (!file && cache.enabled()) {
    try {
      pack_to_file(sources, bytes, cache, pool, observer);
      file = cache.open();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::cancelled) throw;
      observer.warn(fmt::format("running without a weight cache: {}", error.what()));
    }
  }
  if (file) return std::make_unique<HostBuffer>(std::move(file));

  auto buffer = std::make_unique<HostBuffer>(bytes);
  std::byte* next = buffer->data();
  pack_all(sources, bytes, pool, observer,
           [&](std::int64_t size) { return std::exchange(next, next + size); });
  return buffer;
}

}  // namespace pestle::cpu
