#pragma once

#include "api/c/handles.hpp"
#include "pestle/encoder.hpp"

namespace pestle::c {

/// A caller's options, with the flag that they point to kept alive.
struct HeldEncoderOptions {
  explicit HeldEncoderOptions(const pestle_encoder_options* given);

  Object<pestle_cancel> cancel;
  EncoderOptions options;
};

}  // namespace pestle::c
