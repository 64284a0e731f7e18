#include "text/jinja/budget.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/work_watch.hpp"

namespace pestle::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(std::uint64_t steps) : outer_(std::exchange(current_budget, this)), allowed_steps_(steps) {}

Budget::~Budget() { current_budget = outer_; }

void spend(std::uint64_t steps) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  check_work();
  budget->steps_ += steps;
  if (budget->steps_ > budget->allowed_steps_) {
    fail("the template did not finish within {} steps; it may loop without end", budget->allowed_steps_);
  }
}

Reservation::Reservation() : budget_(current_budget) {}

Reservation::Reservation(Reservation&& other) noexcept
    : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Reservation::~Reservation() {
  if (budget_ != nullptr) budget_->bytes_ -= bytes_;
}

void Reservation::grow(std::size_t bytes) {
  if (budget_ == nullptr) return;
  if (bytes > limits::memory_bytes - budget_->bytes_) {
    fail("the template needs more than {} MiB of memory", limits::memory_bytes >> 20);
  }
  check_work(budget_->bytes_ + bytes);
  budget_->bytes_ += bytes;
  bytes_ += bytes;
}

void DepthGuard::refuse(int limit) { fail("nesting or recursion is deeper than {} levels", limit); }

}  // namespace pestle::jinja
