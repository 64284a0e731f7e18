#include "cpu/pack_weights.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "cpu/program.hpp"
#include "device/weight_cache.hpp"

namespace pestle::cpu {
namespace {

/// Change it whenever packed bytes would change.
constexpr std::string_view layout_name = "cpu panels 1";
/// Files are written in whole multiples of this, which lets the kernel cache and map them in huge pages.
constexpr std::int64_t huge_page_bytes = 2 << 20;
constexpr std::int64_t batch_bytes = 4 * huge_page_bytes;

/// Packs the matrices in order, a batch of panels at a time, each to where `place(bytes)` says.
void pack_all(std::span<const device::WeightSource> sources, std::int64_t total_bytes, ThreadPool& pool,
              const Observer& observer, FunctionRef<std::byte*(std::int64_t bytes)> place) {
  std::uint64_t done = 0;
  for (const device::WeightSource& source : sources) {
    const blas::PackedLayout layout = layout_of(source.matrix.format);
    std::vector<MatrixView> parts;
    parts.reserve(source.parts.size());
    for (const ir::Constant& part : source.parts) parts.push_back(part.view);
    const std::int64_t batch_panels = ceil_div(batch_bytes, layout.panel_bytes());
    for (std::int64_t first = 0; first < layout.panels(); first += batch_panels) {
      observer.throw_if_cancelled();
      const std::int64_t panels = std::min(batch_panels, layout.panels() - first);
      std::byte* out = place(panels * layout.panel_bytes());
      pool.run(panels, [&](std::int64_t panel, int /*thread*/) {
        pack_panel(layout, parts, first + panel, out + panel * layout.panel_bytes());
      });
      done += panels * layout.panel_bytes();
      observer.report({"packing weights", done, static_cast<std::uint64_t>(total_bytes)});
    }
    // Otherwise the checkpoint would stay resident beside its packed copy.
    for (const ir::Constant& part : source.parts) {
      if (part.file) part.file->release_pages();
    }
  }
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
