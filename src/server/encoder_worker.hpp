// An encoder's queue and threads. Requests are cut into batches of about two steps, and share them.
//
// A huge text can take a second to tokenize, so the requests that have one run in a lane of their own.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/work_watch.hpp"
#include "pestle/encoder.hpp"

namespace pestle::server {

struct EncoderRequest {
  /// One of these two has the inputs.
  std::vector<std::string> texts;
  std::vector<std::vector<TokenId>> token_ids;
  std::optional<std::string> query;  ///< Makes the texts documents to score.
  EncoderOptions options;            ///< `cancel` is not read.
  /// As `Exchange::count_work`, for tokenizing the texts.
  std::function<MemoryTest()> count_work;

  std::size_t size() const { return texts.size() + token_ids.size(); }
};

struct EncoderStats {
  std::int64_t requests = 0;  ///< Unanswered now. The others count from the start.
  std::int64_t batches = 0;
  std::int64_t inputs = 0;
  std::int64_t truncated_inputs = 0;
  std::int64_t tokens = 0;
  std::int64_t cancelled_requests = 0;
};

/// Any thread may call any method.
class EncoderWorker {
 public:
  struct Job;
  struct Outcome {
    EncoderRequest request;
    Encodings encodings;
    std::optional<Error> error;  ///< If set, the encodings are incomplete.
  };
  /// Called once, on a thread of the worker's, unless the request is cancelled. It must not throw.
  using Listener = std::function<void(Outcome)>;

  EncoderWorker(Encoder encoder, int batch_tokens, int max_queued);
  ~EncoderWorker();

  const Encoder& encoder() const { return encoder_; }
  /// There must be at least one input. A job can be cancelled even before it is submitted.
  std::shared_ptr<Job> prepare(EncoderRequest request, Listener listener) const;
  /// Throws `busy` if `max_queued` requests wait behind one.
  void submit(const std::shared_ptr<Job>& job);
  /// A batch that then serves nobody ends within a step. Does nothing if the job has ended.
  void cancel(const std::shared_ptr<Job>& job);
  EncoderStats stats() const;

 private:
  /// The inputs that a job has in a batch, which are its next ones.
  struct Part {
    std::shared_ptr<Job> job;
    std::size_t count = 0;
  };

  struct Lane {
    std::vector<Part> batch;  ///< Only the lane's thread changes it.
    std::atomic<bool> is_batch_unwanted = false;
    bool is_turn_of_oldest = false;
    std::jthread thread;
  };

  std::int64_t cost_of(const EncoderRequest& request, std::size_t index) const;
  void work(Lane& lane, const std::stop_token& stop);
  bool wait_for_batch(Lane& lane, const std::stop_token& stop);
  void choose_batch(Lane& lane, std::vector<std::shared_ptr<Job>> order) const;
  static MemoryTest count_batch_work(const Lane& lane);
  Encodings run_batch(const Lane& lane);
  std::vector<std::shared_ptr<Job>> settle_batch(Lane& lane, const Encodings& encodings,
                                                 const std::optional<Error>& error);
  void take_rows(const Encodings& encodings, std::size_t first, const Part& part);

  Encoder encoder_;
  const std::int64_t batch_cost_;
  const std::size_t max_queued_;

  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::list<std::shared_ptr<Job>> jobs_;  ///< Oldest first.
  EncoderStats stats_;
  std::array<Lane, 2> lanes_;  ///< The second is for huge texts.
};

}  // namespace pestle::server
