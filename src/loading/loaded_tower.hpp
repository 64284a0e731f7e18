// All that a loaded model has for pictures.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "loading/picture_cache.hpp"
#include "loading/picture_encoder.hpp"
#include "models/layers/blocks.hpp"

namespace pestle {

inline constexpr std::size_t max_request_pictures = 100;

struct LoadedTower {
  /// A tokenizer may be using the tower as its model goes, so the tower shares the device.
  std::shared_ptr<device::Device> device;
  std::unique_ptr<PictureEncoder> encoder;
  models::PictureInput input;
  PictureCache cache;
  /// Of the pictures that have been resized, and wait to be encoded.
  std::atomic<std::int64_t> waiting_bytes = 0;
  std::atomic<std::int64_t> encoded_pictures = 0;
};

inline void require_few_pictures(std::size_t count) {
  if (count > max_request_pictures)
    reject_argument("the request has {} pictures, but the limit is {}", count, max_request_pictures);
}

/// Calls `read` with the file's bytes, and puts the file's name before any complaint about them.
auto read_picture(const PictureFile& file, const auto& read) {
  if (!file.bytes) reject_argument("{} has no bytes", file.name);
  try {
    return read(*file.bytes);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::invalid_argument) throw;
    reject_argument("{}: {}", file.name, error.what());
  }
}

}  // namespace pestle
