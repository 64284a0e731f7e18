#include "server/encoder_worker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/states.hpp"

namespace pestle::server {
namespace {

constexpr std::int64_t steps_per_batch = 2;
constexpr std::size_t huge_text_bytes = 256 << 10;

}  // namespace

EncoderWorker::Lane::Lane(Encoder& encoder, int batch_tokens)
    : loop(Encoder::State::unwrap(encoder), steps_per_batch * batch_tokens),
      thread([this](const std::stop_token& stop) { loop.serve(stop); }) {}

EncoderWorker::EncoderWorker(Encoder encoder, int batch_tokens, int max_queued)
    : encoder_(std::move(encoder)),
      max_queued_(max_queued),
      lanes_{Lane(encoder_, batch_tokens), Lane(encoder_, batch_tokens)} {}

std::shared_ptr<Encoding> EncoderWorker::prepare(const EncoderInputs& inputs, const EncoderOptions& options) {
  return std::make_shared<Encoding>(Encoder::State::unwrap(encoder_), inputs, options);
}

void EncoderWorker::submit(const std::shared_ptr<Encoding>& task) {
  const auto is_huge = [](const std::string& text) { return text.size() > huge_text_bytes; };
  Lane& lane = lanes_[std::ranges::any_of(task->inputs().texts, is_huge) ? 1 : 0];
  const std::scoped_lock lock(admission_);
  if (stats().requests > max_queued_) {
    throw Error(fmt::format("the model's queue of {} requests is full (--max-queue)", max_queued_),
                Error::Kind::busy);
  }
  lane.loop.submit(task);
}

EncoderStats EncoderWorker::stats() const {
  EncoderStats all;
  for (const Lane& lane : lanes_) {
    const EncoderLoop::Status status = lane.loop.status();
    all.requests += status.tasks;
    all.batches += status.batch.batches;
    all.inputs += status.batch.inputs;
    all.truncated_inputs += status.batch.truncated_inputs;
    all.tokens += status.batch.tokens;
    all.cancelled_requests += status.cancelled;
  }
  return all;
}

}  // namespace pestle::server
