#include "device/pack_weights.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/byte_count.hpp"
#include "base/error.hpp"
#include "base/low_rank_update.hpp"
#include "base/page_memory.hpp"
#include "base/topology.hpp"
#include "device/matrix_panels.hpp"
#include "device/weight_cache.hpp"
#include "formats/gguf/magic.hpp"
#include "ir/constant_values.hpp"

namespace pestle::device {
namespace {

/// Files are written in whole huge pages, which lets the kernel cache and map them as such.
constexpr std::int64_t batch_bytes = 4 * huge_page_bytes;

bool any_quantized(std::span<const WeightSource> sources) {
  return std::ranges::any_of(sources, [](const WeightSource& source) {
    return source.matrix.format.is_rounded() && !keeps_codes(source);
  });
}

std::set<const MappedFile*> files_of(std::span<const WeightSource> sources) {
  std::set<const MappedFile*> files;
  for (const WeightSource& source : sources) {
    for (const ir::Constant& part : source.parts) {
      if (part.file) files.insert(part.file.get());
      if (part.update && part.update->file) files.insert(part.update->file.get());
    }
  }
  return files;
}

void require_unchanged(std::span<const WeightSource> sources) {
  for (const MappedFile* file : files_of(sources)) file->require_unchanged();
}

/// For each source, the mean squares of its inputs.
using InputPowers = std::vector<std::vector<double>>;

/// Reads every matrix once, for what has to be known before any is quantized.
InputPowers measure_weights(std::span<const WeightSource> sources, ThreadPool& pool,
                            const Observer& observer) {
  const auto bytes_of = [](const ir::Constant& part) {
    return part.view.rows * part.view.columns * size_of(part.view.type);
  };
  std::uint64_t total = 0;
  for (const WeightSource& source : sources) {
    for (const ir::Constant& part : source.parts)
      total += source.matrix.format.is_copy() ? 0 : bytes_of(part);
  }
  const bool quantizing = any_quantized(sources);
  std::set<std::pair<const std::byte*, const LowRankUpdate*>> seen;
  std::uint64_t done = 0;
  const auto on_read = [&](const ir::Constant& part) {
    const bool is_new = seen.emplace(part.view.data, part.update.get()).second;
    if (is_new && quantizing) part.require_finite();
    release_pages(part);
    observer.throw_if_cancelled();
    if (!is_new) return;
    observer.report({"measuring weights", done = std::min(done + bytes_of(part), total), total});
  };
  InputPowers powers;
  for (const WeightSource& source : sources) {
    powers.push_back(source.input_power && !keeps_codes(source)
                         ? source.input_power(pool, on_read)
                         : std::vector<double>(source.matrix.format.inputs, 1));
  }
  for (const WeightSource& source : sources) {
    if (!keeps_codes(source)) std::ranges::for_each(source.parts, on_read);
  }
  if (done < total) observer.report({"measuring weights", total, total});
  return powers;
}

/// Packs the matrices in order, each piece to where `place` says.
void pack_all(const Packer& packer, std::span<const WeightSource> sources, const InputPowers& powers,
              std::int64_t total_bytes, ThreadPool& pool, const Observer& observer, Place place) {
  const char* const task = any_quantized(sources) ? "quantizing weights" : "packing weights";
  const auto total = static_cast<std::uint64_t>(total_bytes);
  std::uint64_t done = 0;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    packer.pack(sources[i], powers[i], batch_bytes, pool, [&](std::int64_t bytes) {
      observer.throw_if_cancelled();
      observer.report({task, std::exchange(done, done + bytes), total});
      return place(bytes);
    });
    // Otherwise the checkpoint would stay resident beside its packed copy.
    for (const ir::Constant& part : sources[i].parts) release_pages(part);
  }
  require_unchanged(sources);
  // Reading a matrix maps the pages around it too.
  for (const MappedFile* file : files_of(sources)) file->release_pages();
  observer.report({task, done, total});
}

void pack_to_file(const Packer& packer, std::span<const WeightSource> sources, const InputPowers& powers,
                  std::int64_t bytes, const WeightCacheFile& cache, ThreadPool& pool,
                  const Observer& observer) {
  WeightCacheFile::Draft draft(cache, pool);
  std::vector<std::byte> pending;
  pack_all(packer, sources, powers, bytes, pool, observer, [&](std::int64_t size) {
    const std::int64_t whole = std::ssize(pending) / huge_page_bytes * huge_page_bytes;
    draft.append(std::span(pending).first(whole));
    pending.erase(pending.begin(), pending.begin() + whole);
    pending.resize(pending.size() + size);
    return pending.data() + pending.size() - size;
  });
  draft.append(pending);
  draft.publish();
}

std::unique_ptr<HostBuffer> pack_to_memory(const Packer& packer, std::span<const WeightSource> sources,
                                           const InputPowers& powers, std::int64_t bytes, ThreadPool& pool,
                                           const Observer& observer) {
  auto buffer = std::make_unique<HostBuffer>(bytes);
  std::byte* next = buffer->data();
  pack_all(packer, sources, powers, bytes, pool, observer,
           [&](std::int64_t size) { return std::exchange(next, next + size); });
  return buffer;
}

}  // namespace

bool keeps_packed_copy(std::span<const WeightSource> sources) {
  const auto needs_rounding = [](const WeightSource& source) {
    return source.matrix.format.coding.quantized() && !keeps_codes(source);
  };
  const auto is_made_for_running = [](const WeightSource& source) {
    return gguf::is_gguf(source.parts.front().file.get()) ||
           (source.matrix.format.coding.is_rotated() && keeps_codes(source));
  };
  return std::ranges::none_of(sources, is_made_for_running) || std::ranges::any_of(sources, needs_rounding) ||
         environment("PESTLE_KEEP_PACKED") == "1";
}

std::unique_ptr<HostBuffer> pack_weights(const Packer& packer, std::span<const WeightSource> sources,
                                         std::int64_t bytes, const std::filesystem::path& cache_directory,
                                         int threads, const Observer& observer) {
  if (sources.empty()) return std::make_unique<HostBuffer>(0);
  // Threads of its own: this can take minutes, which other models must not spend waiting for a turn.
  ThreadPool pool(threads);
  if (!keeps_packed_copy(sources)) {
    const Observer quiet{.cancel = observer.cancel};
    return pack_to_memory(packer, sources, InputPowers(sources.size()), bytes, pool, quiet);
  }
  const WeightCacheFile cache(cache_directory, packer.layout, packer.version, sources, bytes);
  std::unique_ptr<CheckedFile> file = cache.open(pool, observer);
  require_unchanged(sources);
  if (file) return std::make_unique<HostBuffer>(std::move(file));

  const auto require_memory = [&](std::string_view problem) {
    if (std::cmp_less_equal(bytes, usable_memory_bytes())) return;
    fail("the packed weights take {}, which is more than the memory, so they need the weight cache: {}",
         format_bytes(bytes), problem);
  };
  if (!cache.enabled()) require_memory("set PESTLE_CACHE to a folder with room for them");
  const InputPowers powers = measure_weights(sources, pool, observer);
  if (cache.enabled()) {
    try {
      pack_to_file(packer, sources, powers, bytes, cache, pool, observer);
      file = cache.open(pool, observer);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::cancelled) throw;
      require_unchanged(sources);
      require_memory(error.what());
      observer.warn(fmt::format("running without a weight cache: {}", error.what()));
    }
  }
  if (file) return std::make_unique<HostBuffer>(std::move(file));
  return pack_to_memory(packer, sources, powers, bytes, pool, observer);
}

}  // namespace pestle::device
