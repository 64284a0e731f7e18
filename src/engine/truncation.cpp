#include "engine/truncation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>

#include "base/math.hpp"
#include "engine/distribution.hpp"

namespace pestle::engine {
namespace {

constexpr float dropped_logit = -std::numeric_limits<float>::infinity();

/// The softmax of some logits at a temperature.
class Softmax {
 public:
  Softmax(std::span<const float> logits, float temperature)
      : largest(std::ranges::max(logits)),
        total(total_weight(logits, largest, temperature, std::numeric_limits<float>::lowest())),
        temperature_(temperature),
        log_total_(math::log(total)) {}

  /// Minus the logarithm of a token's probability.
  double surprise(float logit) const {
    return log_total_ - (static_cast<double>(logit) - largest) / temperature_;
  }
  double logit_at(double probability) const {
    return largest + temperature_ * (math::log(probability) + log_total_);
  }
  double entropy_term(float logit) const {
    const double nats = surprise(logit);
    return nats > negligible_nats ? 0 : nats * probability_ratio(static_cast<float>(-nats));
  }
  double entropy(std::span<const float> logits) const {
    double sum = 0;
    for (const float logit : logits) sum += entropy_term(logit);
    return sum;
  }

  float largest;
  double total;

 private:
  static constexpr double negligible_nats = 80;

  float temperature_;
  double log_total_;
};

void drop_less_likely(std::span<float> logits, const Softmax& softmax, double probability) {
  drop_below(logits, std::min<double>(softmax.logit_at(probability), softmax.largest));
}

}  // namespace

void drop_below(std::span<float> logits, double cutoff) {
  for (float& logit : logits) {
    if (logit < cutoff) logit = dropped_logit;
  }
}

void keep_top_h(std::span<float> logits, float temperature, float share) {
  std::array<float, 100> room{};
  const std::span<float> likeliest(
      room.begin(),
      std::partial_sort_copy(logits.begin(), logits.end(), room.begin(), room.end(), std::greater{}));
  const Softmax softmax(likeliest, temperature);
  const double allowed = share * softmax.entropy(likeliest);
  double held = 0;
  float least = softmax.largest;
  for (const float logit : likeliest) {
    held += softmax.entropy_term(logit);
    if (held > allowed) break;
    least = logit;
  }
  drop_below(logits, least);
}

void keep_typical(std::span<float> logits, float temperature, float mass, std::vector<float>& scratch) {
  scratch.clear();
  std::ranges::copy_if(logits, std::back_inserter(scratch),
                       [](float logit) { return logit > dropped_logit; });
  const Softmax softmax(scratch, temperature);
  const double entropy = softmax.entropy(scratch);
  const auto distance = [&](float logit) { return std::abs(softmax.surprise(logit) - entropy); };
  const auto is_nearer = [&](float a, float b) { return distance(a) < distance(b); };
  const double furthest =
      distance(last_needed(scratch, mass * softmax.total, softmax.largest, temperature, is_nearer));
  std::ranges::replace_if(logits, [&](float logit) { return distance(logit) > furthest; }, dropped_logit);
}

void cut_at_epsilon(std::span<float> logits, float temperature, double epsilon) {
  drop_less_likely(logits, Softmax(logits, temperature), epsilon);
}

void cut_at_eta(std::span<float> logits, float temperature, double eta) {
  const Softmax softmax(logits, temperature);
  drop_less_likely(logits, softmax, std::min(eta, std::sqrt(eta) * math::exp(-softmax.entropy(logits))));
}

}  // namespace pestle::engine
