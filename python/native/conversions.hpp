// Between Pestle's types and Python's. The package has checked the arguments' types, and names the faults.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "api/shared_model.hpp"

namespace pestle::python {

namespace nb = nanobind;

/// A file's name in a message need not be UTF-8.
nb::object to_str(std::string_view text);
std::string from_bytes(const nb::bytes& bytes);

LoadOptions to_load_options(const nb::dict& options);
std::vector<PictureFile> to_pictures(const nb::list& images);
Request to_request(const nb::dict& options);
TranscribeOptions to_transcribe_options(const nb::dict& options);

nb::dict describe(const SharedModel& model);
nb::dict describe(const Update& reply);
/// The values as a NumPy array, and the inputs that were truncated.
nb::object describe(Encodings encodings, std::size_t rows);

}  // namespace pestle::python
