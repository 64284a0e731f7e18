// A vision tower: the part of a model that turns a picture into embeddings for its language model.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/checkpoint.hpp"
#include "formats/picture_settings.hpp"
#include "media/picture.hpp"
#include "models/layers/blocks.hpp"
#include "models/towers/processor.hpp"

namespace pestle::models {

/// How a picture of some size is cut up, and what then stands for it in a prompt.
struct Tiling {
  std::vector<media::Size> sizes;  ///< It is resized to each in turn.
  media::Size tile = sizes.back();
  bool has_overview = false;  ///< The whole picture, shrunk to a tile's size, comes after the tiles.
  std::string text;

  std::int64_t tiles() const { return sizes.back().area() / tile.area() + (has_overview ? 1 : 0); }
};

/// A step of the body is one tile, with a token for each patch. The patches come a block at a time, and
/// each block's results, side by side, are one token's features for the connector. That gives an embedding.
struct TowerGraphs {
  Value body;
  Value connector;
};

struct Patch {
  std::int64_t x = 0;
  std::int64_t y = 0;
  media::Size grid;  ///< How many its tile has.
};

class Tower {
 public:
  /// What a family has read from the model's settings.
  struct Form {
    std::string placeholder;
    std::string row_token;
    Processor processor;
    PatchLayout patch;
    std::int64_t block_side = 1;  ///< In patches.
    std::int64_t columns = 0;     ///< Of the connector's result.
  };

  explicit Tower(Form of) : form(std::move(of)) {}
  virtual ~Tower() = default;

  virtual Tiling tiling(media::Size picture) const = 0;
  virtual TowerGraphs build(const Weights& root) const = 0;
  /// Adds to the inputs by which the body knows where a patch is. Its pixels are in the features already.
  virtual void locate(const Patch& patch, ir::StepInputs& step) const = 0;

  /// The embeddings that a tile gives, across and down.
  media::Size grid_of(media::Size tile) const {
    const std::int64_t side = form.patch.side * form.block_side;
    return {tile.width / side, tile.height / side};
  }

  /// The tiles that `tiling` describes.
  std::vector<media::Picture> cut(media::Picture picture) const;
  /// Adds the body's inputs for a tile.
  void add_patches(const media::Picture& tile, ir::StepInputs& step) const;

  const Form form;
};

/// Whether the model is of a family that sees pictures, and has the config for that.
bool has_tower(const Config& config);
bool is_tower_tensor(std::string_view name);
std::unique_ptr<Tower> read_tower(const PictureSettings& settings);
TowerGraphs build_tower(const Tower& tower, TensorMap tensors);

}  // namespace pestle::models
