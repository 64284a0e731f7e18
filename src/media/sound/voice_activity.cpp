#include "media/sound/voice_activity.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/integers.hpp"
#include "base/math.hpp"

namespace pestle::media {
namespace {

constexpr double blocks_a_second = 10;
/// How many blocks to each side a block is compared with.
constexpr std::int64_t compared_blocks = 10;
/// About the power of the lowest bit of 16, below which a change is rounding.
constexpr double least_power = 1e-7;
/// What is this much weaker than the loudest band is leakage from it, or a codec's doing.
constexpr double least_share_of_loudest = 1e-4;

}  // namespace

VoiceActivity::VoiceActivity(double bin_hertz, double frames_a_second)
    : bin_hertz_(bin_hertz), block_frames_(std::max(std::lround(frames_a_second / blocks_a_second), 1L)) {}

void VoiceActivity::add(std::span<const float> power) {
  const auto bin_at = [&](double hertz) {
    return std::min(static_cast<std::size_t>(hertz / bin_hertz_), power.size());
  };
  for (std::size_t band = 0; band < sums_.size(); ++band) {
    const std::size_t first = bin_at(band_edges[band]);
    const std::size_t count = bin_at(band_edges[band + 1]) - first;
    double sum = 0;
    for (const float each : power.subspan(first, count)) sum += each;
    if (count > 0) sums_[band] += sum / static_cast<double>(count * block_frames_);
  }
  if (++summed_frames_ == block_frames_) end_block();
}

void VoiceActivity::end_block() {
  const double floor = std::max(least_power, least_share_of_loudest * std::ranges::max(sums_));
  for (double& level : sums_) level = std::max(level, floor);
  recent_.push_back(sums_);
  if (std::ssize(recent_) > 2 * compared_blocks + 1) recent_.pop_front();
  sums_ = {};
  summed_frames_ = 0;
  if (++blocks_ > compared_blocks) judge_next_block();
}

void VoiceActivity::finish() {
  while (std::ssize(prominences_) < blocks_) judge_next_block();
}

void VoiceActivity::judge_next_block() {
  const std::int64_t block = std::ssize(prominences_);
  const std::int64_t here = std::ssize(recent_) - (blocks_ - block);
  double ratio = 1;
  for (std::size_t band = 0; band < sums_.size(); ++band) {
    const auto quietest = [&](std::int64_t first, std::int64_t last) {
      double least = std::numeric_limits<double>::infinity();
      for (std::int64_t i = std::max<std::int64_t>(first, 0); i <= last && i < std::ssize(recent_); ++i)
        least = std::min(least, recent_[i][band]);
      return least;
    };
    const double before = quietest(here - compared_blocks, here);
    const double after = quietest(here, here + compared_blocks);
    // A recording may be cut in the middle of a word, so at its ends only the inner side counts.
    double around = std::max(before, after);
    if (block < compared_blocks / 2) {
      around = after;
    } else if (blocks_ - block <= compared_blocks / 2) {
      around = before;
    }
    ratio = std::max(ratio, recent_[here][band] / around);
  }
  prominences_.push_back(static_cast<float>(10 * math::log(ratio) / std::numbers::ln10));
}

std::optional<std::int64_t> VoiceActivity::find_syllable(std::int64_t first_frame, std::int64_t end_frame,
                                                         float decibels) const {
  const std::int64_t end = std::min(ceil_div(end_frame, block_frames_), std::ssize(prominences_));
  // A syllable reaches into two blocks, and a click seldom does.
  for (std::int64_t block = first_frame / block_frames_; block + 1 < end; ++block) {
    if (std::min(prominences_[block], prominences_[block + 1]) >= decibels)
      return std::max(block * block_frames_, first_frame);
  }
  return std::nullopt;
}

}  // namespace pestle::media
