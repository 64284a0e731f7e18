// Working without the GIL.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include "activity.hpp"

namespace pestle::python {

/// Unlike nanobind's guard, it does not abort the program when a daemon thread comes back too late.
class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (const abi::__forced_unwind&) {
      // Python is exiting, and has called pthread_exit. From 3.14 on it parks the thread instead, like this.
      while (true) ::pause();
    }
  }

 private:
  PyThreadState* thread_;
};

/// For work that is too short to be worth a `Task`. It must not touch a Python object.
template <class Work>
auto without_gil(const Work& work) {
  const ReleasedGil released;
  const Activity activity;
  return work();
}

}  // namespace pestle::python
