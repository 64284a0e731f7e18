// The tokens of a prompt that stand for pictures.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/batch.hpp"
#include "engine/disk/sha256.hpp"

namespace pestle::engine {

/// Consecutive tokens whose embeddings are rows of one picture. Text may part a picture's tiles.
struct PictureRun {
  Range tokens;
  std::shared_ptr<const float> rows;
  std::int64_t columns = 0;
  std::int64_t grid_width = 1;  ///< The rows go across a grid, and then down it.
  /// Stands for the content of this picture and of all before it, of which the tokens say nothing.
  Digest key{};
  TokenId token = 0;  ///< What the graph gets as each one's id.
  /// Its tokens attend to each other both ways, so no step may end within it.
  bool is_seen_whole = false;
};

struct PictureRuns {
  /// That of the last run that starts before `position`; zeros if none does.
  Digest key_before(std::int64_t position) const;
  /// The run that a step would cut if it ended at `position`, and must not. Null if there is none.
  const PictureRun* cut_by(std::int64_t position) const;
  /// Completes a batch that has just been given the tokens at these positions.
  void add_to(Batch& batch, Range positions) const;

  std::vector<PictureRun> each;  ///< In order.
};

}  // namespace pestle::engine
