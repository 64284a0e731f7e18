// The caps of `ulimit -v` and `ulimit -d`. Under them an allocation fails, where other limits end the
// process.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>

namespace pestle {

/// The cap of `ulimit -v`, if there is one.
std::optional<std::uint64_t> address_space_cap();

/// What counts against that cap now: all that is mapped, whether or not it has been touched.
std::uint64_t address_space_in_use();

/// What to add to the message of a failure to get memory, such as "; ulimit -v caps this process at 1.0 GB".
/// Empty if there is no cap.
std::string memory_cap_note();

/// `error.what()`, but a lack of memory is put in plain words, with the cap. It works without memory, and the
/// text lasts until the thread's next call.
const char* message_of(const std::exception& error);

}  // namespace pestle
