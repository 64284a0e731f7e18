#include "formats/hub/retries.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"

namespace pestle::hub {
namespace {

using std::chrono::milliseconds;

constexpr int max_failures = 40;
constexpr milliseconds first_pause{250};
/// The Hub counts requests in windows of five minutes.
constexpr std::chrono::minutes longest_pause{10};
constexpr milliseconds longest_silent_pause{2000};
constexpr milliseconds cancel_check_interval{25};

}  // namespace

void pause(milliseconds duration, const Observer& observer) {
  const auto end = std::chrono::steady_clock::now() + duration;
  while (std::chrono::steady_clock::now() < end) {
    observer.throw_if_cancelled();
    std::this_thread::sleep_for(cancel_check_interval);
  }
}

void Retries::pause_or_give_up(const NetworkError& error) {
  const auto give_up = [&](std::string_view reason) {
    throw NetworkError(fmt::format("{}: {}{}", subject_, error.what(), reason), std::nullopt);
  };
  const std::optional<std::chrono::seconds> asked = error.retry_after();
  if (!asked) return give_up("");
  if (*asked > longest_pause) return give_up(fmt::format("; try again in {} s", asked->count()));
  ++failures_;
  if (++failures_in_a_row_ >= attempts_ || failures_ >= max_failures) {
    return give_up(fmt::format("; gave up after {} attempts", failures_));
  }
  const auto duration = std::max<milliseconds>(*asked, first_pause * (1 << (failures_in_a_row_ - 1)));
  if (duration > longest_silent_pause) {
    observer_.warn(
        fmt::format("{}: {}; trying again in {} s", subject_, error.what(), duration.count() / 1000));
  }
  pause(duration, observer_);
}

}  // namespace pestle::hub
