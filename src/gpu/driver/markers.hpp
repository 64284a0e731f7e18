#pragma once

#include "gpu/driver/platforms.hpp"

namespace pestle::gpu {

/// Names ranges of launches for Nsight or rocprof. Without their library it does nothing.
class Markers {
 public:
  explicit Markers(const Platform& platform);

  void begin(const char* name) const {
    if (push_ != nullptr) push_(name);
  }
  void end() const {
    if (pop_ != nullptr) pop_();
  }

 private:
  int (*push_)(const char*) = nullptr;
  int (*pop_)() = nullptr;
};

}  // namespace pestle::gpu
