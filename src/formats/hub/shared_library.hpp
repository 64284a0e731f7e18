// Loading libcurl and its dependencies takes longer than the rest of a warm start, so it waits for a
// download.
#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string_view>

#include "base/error.hpp"

namespace pestle::hub {

/// In a wheel, this links copies of libcurl and libcrypto. The system's own come first: they get its updates.
inline constexpr const char* bundled_libraries = "libpestle_download.so";

/// A library that stays loaded until the process ends.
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

  /// Loads the first of `names` that is installed.
  SharedLibrary(std::initializer_list<const char*> names, std::string_view package) : name_(*names.begin()) {
    for (const char* name : names) {
      handle_ = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
    }
    fail("downloading needs {}, which cannot be loaded; install the package {}", name_, package);
  }

  Symbol operator[](const char* function) const {
    void* address = ::dlsym(handle_, function);
    if (address == nullptr) fail("{} has no {}; install a newer version", name_, function);
    return {address};
  }

 private:
  const char* name_;
  void* handle_ = nullptr;
};

}  // namespace pestle::hub
