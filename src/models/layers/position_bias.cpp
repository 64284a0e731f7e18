#include "models/layers/position_bias.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/math.hpp"
#include "ir/constant_values.hpp"
#include "ir/ops.hpp"

namespace pestle::models {
namespace {

/// The table has two columns for each distance.
constexpr std::int64_t max_bias_distance = 8192;

/// In single precision, as in transformers, since some distances fall on the edge of a bucket.
std::int64_t bucket_of(std::int64_t distance, std::int64_t buckets, std::int64_t max_distance) {
  const std::int64_t exact = buckets / 2;
  if (distance < exact) return distance;
  const auto log_of = [](double x) { return static_cast<float>(math::log(x)); };
  const float share = log_of(static_cast<float>(distance) / static_cast<float>(exact)) /
                      log_of(static_cast<double>(max_distance) / static_cast<double>(exact));
  const auto further = static_cast<std::int64_t>(share * static_cast<float>(buckets - exact));
  return std::min(exact + further, buckets - 1);
}

}  // namespace

ir::Value bucketed_position_bias(const Config& config, const Weights& w, std::int64_t heads,
                                 bool bidirectional) {
  const std::int64_t buckets = config.size("relative_attention_num_buckets", 32);
  const std::int64_t reach = config.size("relative_attention_max_distance", 128);
  const std::int64_t each_way = bidirectional ? buckets / 2 : buckets;
  if (each_way < 2) config.reject("relative_attention_num_buckets", "is too small");
  if (reach <= each_way / 2 || reach > max_bias_distance) {
    config.reject("relative_attention_max_distance",
                  fmt::format("must be from {} to {}", each_way / 2 + 1, max_bias_distance));
  }
  const ir::Constant learned = w.matrix("weight", buckets, heads)->get<ir::Constant>();
  learned.require_finite();
  const std::int64_t columns = 2 * reach + 1;
  std::vector<float> table(heads * columns);
  for (std::int64_t distance = -reach; distance <= reach; ++distance) {
    std::int64_t bucket = bucket_of(std::abs(distance), each_way, reach);
    if (distance > 0) bucket = bidirectional ? each_way + bucket : 0;
    for (std::int64_t head = 0; head < heads; ++head)
      table[head * columns + reach + distance] = static_cast<float>(value_at(learned, bucket, head));
  }
  return ir::constant(std::move(table), heads);
}

}  // namespace pestle::models
