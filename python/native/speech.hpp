#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>

#include "api/shared_model.hpp"
#include "task.hpp"

namespace pestle::python {

/// `sound` is a file's name, or its bytes, or with a `rate` the bytes of float32 samples. The task's pieces
/// and its result are transcripts, as JSON.
Task transcribe(std::shared_ptr<SharedModel> model, const nanobind::bytes& sound, bool is_path,
                std::optional<int> rate, TranscribeOptions options);

}  // namespace pestle::python
