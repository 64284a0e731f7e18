// Rank 0 and each other rank tell one another that they are alive, whatever their other threads are stuck in.
#pragma once

#include <condition_variable>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "comm/mpi.hpp"
#include "pestle/common.hpp"

namespace pestle::comm {

/// Must end the process, since other threads may be waiting for a rank that is gone. Any thread may call it.
using OnFailure = std::function<void(const Error& cause)>;

class Watch {
 public:
  /// `names` are the ranks', for messages. A rank that is silent for `patience` seconds is taken for dead.
  Watch(Mpi& mpi, std::vector<std::string> names, double patience, OnFailure on_failure);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// Has rank 0 report it, which ends the job.
  [[noreturn]] void fail(const Error& cause);
  /// From now on it calls `check` at every beat, and fails with what that throws.
  void add_check(std::function<void()> check);
  /// Waits until the ranks that it watches have left too. No message is then under way.
  void leave();

 private:
  enum class State : std::uint8_t { alive, failed, left, stopped };
  struct Note;
  struct Peer;

  void keep_watch();
  void listen(Peer& peer, double seconds);
  void speak(Peer& peer);
  void change(State state);
  /// With the mutex held.
  void record(const Error& cause);

  Mpi& mpi_;
  std::vector<std::string> names_;
  double patience_;
  OnFailure on_failure_;

  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::alive;
  std::optional<Error> cause_;
  std::vector<std::function<void()>> checks_;
  std::thread thread_;
};

}  // namespace pestle::comm
