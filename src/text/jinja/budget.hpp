// Limits on what a template may ask for. Templates come with downloaded models, so they are not trusted.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pestle::jinja {

namespace limits {
inline constexpr std::size_t source_bytes = std::size_t{1} << 20;
/// Brackets and blocks inside one another.
inline constexpr int syntax_nesting = 100;
/// Operators chained in one expression.
inline constexpr int expression_height = 500;
/// Expressions and statements in progress at once, through all macro calls.
inline constexpr int evaluation_depth = 1500;
/// Lists and dicts inside one another.
inline constexpr int value_nesting = 200;
/// The same as in Jinja's sandbox.
inline constexpr std::size_t range_items = 100'000;
inline constexpr std::size_t list_items = 4'000'000;
/// Any string, the output included.
inline constexpr std::size_t string_bytes = std::size_t{64} << 20;
inline constexpr std::size_t memory_bytes = std::size_t{512} << 20;

/// Steps grow with the input: a runaway template is stopped at once on a short conversation, while real
/// ones, some of which take quadratic time, still finish a long one.
inline constexpr std::uint64_t base_steps = 10'000'000;
inline constexpr std::uint64_t steps_per_input_value = 20'000;
inline constexpr std::uint64_t steps_per_input_byte = 100;
inline constexpr std::uint64_t most_steps = 1'000'000'000;
}  // namespace limits

/// The steps and memory left to one rendering. While it lives, work on its thread is charged to it.
class Budget {
 public:
  explicit Budget(std::uint64_t steps);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

 private:
  friend class Reservation;
  friend void spend(std::uint64_t steps);

  Budget* outer_;
  std::uint64_t allowed_steps_;
  std::uint64_t steps_ = 0;
  std::size_t bytes_ = 0;
};

/// A step is about the work of evaluating one node of an expression.
void spend(std::uint64_t steps);
inline void spend_copying(std::size_t bytes) { spend(1 + bytes / 256); }
inline void spend_scanning(std::size_t bytes) { spend(1 + bytes / 16); }

/// Memory that counts against the thread's budget, if it has one, for as long as this object lives.
class Reservation {
 public:
  Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation();

  void grow(std::size_t bytes);

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

/// Counts one level of recursion for as long as it lives.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit) : depth_(depth) {
    if (depth_ == limit) refuse(limit);
    ++depth_;
  }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
  ~DepthGuard() { --depth_; }

 private:
  [[noreturn]] static void refuse(int limit);

  int& depth_;
};

}  // namespace pestle::jinja
