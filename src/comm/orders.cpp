#include "comm/orders.hpp"

namespace pestle::comm {

void Orders::post(std::span<const std::int32_t> order) {
  if (mpi_.test(letters_.front().requests)) {
    letters_.splice(letters_.end(), letters_, letters_.begin());
  } else {
    letters_.emplace_back();
  }
  auto& [length, numbers, requests] = letters_.back();
  length = std::ssize(order);
  numbers.assign(order.begin(), order.end());
  // A pipeline starts on the last rank.
  for (int peer = mpi_.size() - 1; peer > 0; --peer) {
    mpi_.send(Tag::orders, peer, std::as_bytes(std::span(&length, 1)), requests);
    mpi_.send(Tag::orders, peer, std::as_bytes(std::span(numbers)), requests);
  }
}

void Orders::flush() {
  for (Letter& letter : letters_) mpi_.wait(letter.requests);
}

std::span<const std::int32_t> Orders::take() {
  auto& [length, numbers, requests] = letters_.front();
  mpi_.receive(Tag::orders, 0, std::as_writable_bytes(std::span(&length, 1)), requests);
  mpi_.wait(requests);
  numbers.resize(length);
  mpi_.receive(Tag::orders, 0, std::as_writable_bytes(std::span(numbers)), requests);
  mpi_.wait(requests);
  return numbers;
}

}  // namespace pestle::comm
