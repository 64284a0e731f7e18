#pragma once

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "base/error.hpp"
#include "base/thread_pool.hpp"

namespace pestle::blas {

/// What `PESTLE_BLAS_THREADS` asks for, if it is set and not empty.
inline std::optional<int> threads_from_environment() {
  const char* const value = std::getenv("PESTLE_BLAS_THREADS");
  const std::string_view text = value == nullptr ? "" : value;
  if (text.empty()) return std::nullopt;
  int threads = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), threads);
  if (error != std::errc() || stop != text.end() || threads < 1 || threads > ThreadPool::max_threads) {
    reject_argument("PESTLE_BLAS_THREADS takes a whole number from 1 to {}, not \"{}\"",
                    ThreadPool::max_threads, text);
  }
  return threads;
}

}  // namespace pestle::blas
