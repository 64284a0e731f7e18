#include "cpu/head_cache.hpp"

namespace pestle::cpu {
namespace {

template <class Stored, class Round>
void store_as(const HeadCache& cache, std::int64_t position, const float* key, const float* value,
              const Round& round) {
  constexpr std::int64_t width = blas::panel_width;
  const std::int64_t size = cache.layout.head_size;
  const std::int64_t page = position / device::page_tokens;
  const std::int64_t token = position % device::page_tokens;
  Stored* keys = reinterpret_cast<Stored*>(cache.keys(page)) + token / width * size * width + token % width;
  for (std::int64_t i = 0; i < size; ++i) keys[i * width] = round(key[i]);
  Stored* values = reinterpret_cast<Stored*>(cache.values(page)) + token * width;
  for (std::int64_t first = 0; first < size; first += width) {
    for (std::int64_t i = 0; i < width; ++i)
      values[first * device::page_tokens + i] = round(first + i < size ? value[first + i] : 0);
  }
}

}  // namespace

void HeadCache::store(std::int64_t position, const float* key, const float* value) const {
  if (layout.type == DType::f16)
    return store_as<Half>(*this, position, key, value, [](float x) { return to_half(x); });
  return store_as<float>(*this, position, key, value, [](float x) { return x; });
}

}  // namespace pestle::cpu
