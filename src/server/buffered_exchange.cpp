#include "server/buffered_exchange.hpp"

#include <memory>
#include <utility>

#include "server/work_memory.hpp"

namespace pestle::server {

BufferedExchange::BufferedExchange(const RequestHead& head, std::string body, MemoryBudget::Share share,
                                   std::function<void()> wake)
    : method_(head.only_reads() ? "GET" : head.method),
      path_(head.path),
      protocol_(protocol_of(path_)),
      content_type_(head.content_type),
      body_(std::move(body)),
      share_(std::move(share)),
      wake_(std::move(wake)) {}

MemoryTest BufferedExchange::count_work() {
  return [memory = std::make_shared<WorkMemory>(*this)](std::size_t bytes) { return memory->grow_to(bytes); };
}

void BufferedExchange::respond(Response response) {
  Lock lock(mutex_);
  if (has_ended_) return;
  end_with(std::move(response));
  publish(lock);
}

void BufferedExchange::begin_events() {
  Lock lock(mutex_);
  if (has_begun_ || has_ended_) return;
  begin({.content_type = std::string(stream_content_type(protocol_)), .is_stream = true});
  publish(lock);
}

void BufferedExchange::send_event(std::string_view data, std::string_view name) {
  Lock lock(mutex_);
  if (!has_begun_ || has_ended_) return;
  append_event(output_.events, protocol_, data, name);
  publish(lock);
}

void BufferedExchange::end_events() {
  Lock lock(mutex_);
  if (!has_begun_ || has_ended_) return;
  has_ended_ = true;
  publish(lock);
}

void BufferedExchange::on_abandoned(std::function<void()> handler) {
  Lock lock(mutex_);
  if (!has_ended_) {
    on_abandoned_.swap(handler);
  } else if (is_abandoned_) {
    lock.unlock();
    handler();
  }
}

BufferedExchange::Output BufferedExchange::collect() {
  const Lock lock(mutex_);
  has_woken_ = false;
  output_.is_last = has_ended_;
  return std::exchange(output_, {});
}

std::size_t BufferedExchange::uncollected_bytes() const {
  const Lock lock(mutex_);
  return output_.events.size();
}

void BufferedExchange::abort(Response error) {
  Lock lock(mutex_);
  if (has_ended_) return;
  end_with(std::move(error));
  is_abandoned_ = true;
  publish(lock);
}

void BufferedExchange::abandon() {
  Lock lock(mutex_);
  output_ = {};
  if (has_ended_) return;
  has_ended_ = is_abandoned_ = has_woken_ = true;
  publish(lock);
}

void BufferedExchange::begin(Response response) {
  output_.response = std::move(response);
  has_begun_ = true;
}

void BufferedExchange::end_with(Response response) {
  if (!has_begun_) {
    begin(std::move(response));
  } else if (response.refusal) {
    append_error_event(output_.events, protocol_, *response.refusal);
  }
  has_ended_ = true;
}

/// The handler may own the exchange or call it, so it is run and destroyed outside the lock.
void BufferedExchange::publish(Lock& lock) {
  if (!std::exchange(has_woken_, true)) wake_();
  if (!has_ended_) return;
  const std::function<void()> handler = std::exchange(on_abandoned_, nullptr);
  const bool must_run = handler && is_abandoned_;
  lock.unlock();
  if (must_run) handler();
}

}  // namespace pestle::server
