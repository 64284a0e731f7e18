#pragma once

#include <chrono>
#include <string>
#include <utility>

#include "formats/hub/http.hpp"
#include "pestle/common.hpp"

namespace pestle::hub {

/// Throws as soon as the observer cancels.
void pause(std::chrono::milliseconds duration, const Observer& observer);

/// Repeats work that the network broke off, a bounded number of times, with a growing pause.
class Retries {
 public:
  static constexpr int default_attempts = 5;

  /// `subject` starts the message of the last failure.
  Retries(std::string subject, const Observer& observer, int attempts = default_attempts)
      : subject_(std::move(subject)), observer_(observer), attempts_(attempts) {}

  template <class Work>
  auto run(const Work& work) {
    while (true) {
      try {
        return work();
      } catch (const NetworkError& error) {
        pause_or_give_up(error);
      }
    }
  }

  /// A long download may break off many times, provided that it advances.
  void note_progress() { failures_in_a_row_ = 0; }

 private:
  void pause_or_give_up(const NetworkError& error);

  std::string subject_;
  const Observer& observer_;
  int attempts_;
  int failures_ = 0;
  int failures_in_a_row_ = 0;
};

}  // namespace pestle::hub
