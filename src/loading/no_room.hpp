// The error for a model that does not fit in memory.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "pestle/common.hpp"

namespace pestle {

/// Its advice holds for a process that loads this one model.
class NoRoom : public Error {
 public:
  NoRoom(const std::string& problem, const std::string& advice)
      : Error(problem + "; " + advice), problem_size_(problem.size()) {}

  /// For a caller that loads other models too.
  Error with_advice(std::string_view advice) const {
    return Error(std::string(what(), problem_size_).append("; ").append(advice));
  }

 private:
  std::size_t problem_size_;
};

}  // namespace pestle
