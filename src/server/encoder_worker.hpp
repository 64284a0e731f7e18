// An encoder's request loops and their threads. Requests are cut into batches of about two steps, and share
// them.
//
// A huge text can take a second to tokenize, so the requests that have one go to a loop of their own.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

#include "pestle/encoder.hpp"
#include "requests/encoder_batch.hpp"

namespace pestle::server {

/// Any thread may call any method.
class EncoderWorker {
 public:
  EncoderWorker(Encoder encoder, int batch_tokens, int max_queued);

  const Encoder& encoder() const { return encoder_; }
  /// A task for this encoder. Its listener will be called on a thread of the worker's.
  std::shared_ptr<Encoding> prepare(const EncoderInputs& inputs, const EncoderOptions& options);
  /// Throws `busy` if `max_queued` requests wait behind one.
  void submit(const std::shared_ptr<Encoding>& task);
  EncoderStats stats() const;

 private:
  struct Lane {
    Lane(Encoder& encoder, int batch_tokens);

    EncoderLoop loop;
    std::jthread thread;
  };

  Encoder encoder_;
  const std::int64_t max_queued_;
  std::mutex admission_;
  std::array<Lane, 2> lanes_;  ///< The second is for huge texts.
};

}  // namespace pestle::server
