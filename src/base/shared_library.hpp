// Libraries that are loaded only when they are needed, so that a machine without them runs all the rest.
#pragma once

#include <dlfcn.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace pestle {

/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Converts to the function pointer that it initialises.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {  // NOLINT(google-explicit-constructor)
      return reinterpret_cast<Function*>(address);
    }
  };

  /// The first of `names` that is installed.
  static std::optional<SharedLibrary> find(const std::vector<std::string>& names, int scope = RTLD_LOCAL) {
    for (const std::string& name : names) {
      if (void* handle = ::dlopen(name.c_str(), RTLD_NOW | scope)) return SharedLibrary(name, handle);
    }
    return std::nullopt;
  }

  bool has(const char* symbol) const { return ::dlsym(handle_, symbol) != nullptr; }

  Symbol operator[](const char* symbol) const {
    void* address = ::dlsym(handle_, symbol);
    if (address == nullptr) fail("{} has no {}; install a newer version", name_, symbol);
    return {address};
  }

 private:
  SharedLibrary(std::string name, void* handle) : name_(std::move(name)), handle_(handle) {}

  std::string name_;
  void* handle_;
};

}  // namespace pestle
