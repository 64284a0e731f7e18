// A model that has been compiled and found to fit, and whose weights have yet to be read.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "loading/draft.hpp"
#include "loading/model_compilation.hpp"

namespace pestle {

struct PageCounts {
  std::int64_t all = 0;
  /// How many pages of finished replies a service keeps.
  std::int64_t cached = 0;
};

/// Throws, with the sizes and what would help, if weights and working memory are more than `memory_bytes`.
void require_room(const CompiledModel& compiled, std::int64_t draft_bytes, const device::Device& device,
                  std::int64_t memory_bytes, const LoadOptions& options);

struct PreparedModel {
  /// `sharers` is how many ranks, this one among them, have the same memory. `kv_share` is its part of the
  /// memory for keys and values, if other models have the rest.
  PreparedModel(const std::filesystem::path& folder, std::unique_ptr<device::Device> opened,
                const LoadOptions& options, const compiler::Shard& shard = {}, int sharers = 1,
                std::optional<std::int64_t> kv_share = {});

  /// Its weights and working memory, and its draft's.
  std::int64_t fixed_bytes() const;
  void require_room(const LoadOptions& options) const;
  ModelInfo info() const;

  std::unique_ptr<device::Device> device;
  std::int64_t memory_bytes;
  CompiledModel compiled;
  DraftChoice draft;
  PageCounts pages;
};

}  // namespace pestle
