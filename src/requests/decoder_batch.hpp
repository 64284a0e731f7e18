// What a model that generates does in a turn of the request loop: it starts the sequences that there is room
// for, and steps the engine once.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/stopwatch.hpp"
#include "loading/loaded_model.hpp"
#include "pestle/service.hpp"
#include "requests/request_loop.hpp"

namespace pestle {

/// Each of its parts is one sequence. They start in order.
class DecoderTask : public Task {
 public:
  using Task::Task;

 protected:
  /// No part starts until the task is ready. Each call of `get_ready` does a piece of the work, such as
  /// encoding a picture's tile.
  virtual bool is_ready() const { return true; }
  virtual void get_ready() {}
  /// Returns nothing if the part has ended without any work. The batch sets the `id`.
  virtual std::optional<engine::Request> start(std::size_t part) = 0;
  /// Returns whether the part has ended, which it may before its sequence does. An exception fails the task.
  virtual bool accept(std::size_t part, const engine::Event& event) = 0;

  std::size_t started_ = 0;

 private:
  friend class DecoderBatch;

  std::size_t running_ = 0;
};

/// For callers that want the engine's own events, and no text. Logits stay valid until the next turn.
class RawTask final : public DecoderTask {
 public:
  using OnEvent = std::function<void(const engine::Event&)>;

  RawTask(std::vector<engine::Request> sequences, OnEvent on_event, const std::atomic<bool>* flag = nullptr)
      : DecoderTask(sequences.size(), flag),
        sequences_(std::move(sequences)),
        on_event_(std::move(on_event)) {}

 protected:
  std::optional<engine::Request> start(std::size_t part) override { return std::move(sequences_[part]); }
  bool accept(std::size_t /*part*/, const engine::Event& event) override {
    on_event_(event);
    return event.ending.has_value();
  }

 private:
  std::vector<engine::Request> sequences_;
  OnEvent on_event_;
};

class DecoderBatch {
 public:
  using Member = DecoderTask;
  using Stats = ServiceStats;  ///< But for `queued` and `cancelled_requests`, which are the loop's to count.

  /// For one call. It waits for the model, and has it for as long as it lives.
  explicit DecoderBatch(LoadedModel& model);
  /// For a service. It has the model only while there is work, and keeps a larger prefix cache.
  DecoderBatch(LoadedModel& model, std::int64_t max_running);
  DecoderBatch(const DecoderBatch&) = delete;
  DecoderBatch& operator=(const DecoderBatch&) = delete;
  ~DecoderBatch();

  void fill(std::span<DecoderTask* const> tasks);
  void step();
  void settle(bool is_idle);
  const Stats& stats() const { return stats_; }

 private:
  struct Part {
    DecoderTask* task;
    std::size_t index;
  };
  using Parts = std::map<std::size_t, Part>;

  DecoderTask* next_to_start(std::span<DecoderTask* const> tasks) const;
  void advance_unready(std::span<DecoderTask* const> tasks);
  void start_next(DecoderTask& task);
  Parts::iterator remove(Parts::iterator part);
  void remove_abandoned();
  void count();

  LoadedModel& model_;
  engine::Engine& engine_;
  std::unique_lock<Turns> turn_;
  bool is_service_ = false;
  std::size_t max_running_;
  Parts running_;  ///< By the engine's id.
  std::size_t next_id_ = 0;
  /// How long the last `get_ready` took, and the time since.
  double readying_seconds_ = 0;
  Stopwatch since_readying_;
  Stats stats_;
};

using DecoderLoop = RequestLoop<DecoderBatch>;

}  // namespace pestle
