// Qwen3-VL (Bai et al., 2025) and Qwen3.5: the whole picture, at about its own size, with rotary positions.
// Qwen3-VL also embeds the results of a few middle layers, which it calls DeepStack.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "ir/constant_values.hpp"
#include "ir/ops/rope.hpp"
#include "media/pictures/decoding.hpp"
#include "models/layers/projections.hpp"
#include "models/towers/families.hpp"
#include "models/towers/parts.hpp"

namespace pestle::models {
namespace {

class QwenTower final : public Tower {
 public:
  QwenTower(const PictureSettings& settings, const Config& vision, std::vector<std::int64_t> tapped_layers)
      : Tower({.placeholder = settings.token("image_token", "<|image_pad|>"),
               .row_token = settings.token("image_token", "<|image_pad|>"),
               .processor = {settings.images,
                             {.filter = media::Filter::bicubic,
                              .mean = {0.48145466, 0.4578275, 0.40821073},
                              .deviation = {0.26862954, 0.26130258, 0.27577711}}},
               .patch = {read_side(vision, "patch_size", 16), read_side(vision, "temporal_patch_size", 2)},
               .block_side = read_side(vision, "spatial_merge_size", 2),
               .columns = vision.size("out_hidden_size", 3584) * (1 + std::ssize(tapped_layers))}),
        config_(vision),
        tapped_layers_(std::move(tapped_layers)),
        least_pixels_(read_pixels(settings.images, "min_pixels", "shortest_edge", 56 * 56)),
        most_pixels_(read_pixels(settings.images, "max_pixels", "longest_edge", 28 * 28 * 1280)) {
    require_resizing(settings.images);
    require_equal(vision, "in_channels", media::channels, media::channels);
    require_equal(settings.images, "patch_size", 14, form.patch.side);
    require_equal(settings.images, "temporal_patch_size", 2, form.patch.frames);
    require_equal(settings.images, "merge_size", 2, form.block_side);
    if (table_side_ < 2) vision.reject("num_position_embeddings", "must be at least 4");
  }

  Tiling tiling(media::Size picture) const override {
    constexpr std::int64_t max_ratio = 200;
    if (std::max(picture.width, picture.height) > max_ratio * std::min(picture.width, picture.height)) {
      reject_argument(
          "the picture has {} x {} pixels; for this model, a side may be at most {} times the other",
          picture.width, picture.height, max_ratio);
    }
    const std::int64_t block = form.patch.side * form.block_side;
    const auto in_blocks = [&](const auto& count) {
      return media::Size{static_cast<std::int64_t>(count(static_cast<double>(picture.width))) * block,
                         static_cast<std::int64_t>(count(static_cast<double>(picture.height))) * block};
    };
    const auto side = static_cast<double>(block);
    const auto area = static_cast<double>(picture.area());
    media::Size size = in_blocks([&](double length) { return std::nearbyint(length / side); });
    if (size.area() > most_pixels_) {
      const double excess = std::sqrt(area / static_cast<double>(most_pixels_));
      size = in_blocks([&](double length) { return std::max(std::floor(length / excess / side), 1.0); });
    } else if (size.area() < least_pixels_) {
      const double lack = std::sqrt(static_cast<double>(least_pixels_) / area);
      size = in_blocks([&](double length) { return std::ceil(length * lack / side); });
    }
    return {.sizes = {size}, .text = repeat(form.row_token, grid_of(size).area())};
  }

  TowerGraphs build(const Weights& root) const override {
    return {body(root["visual"]), connector(root["visual"])};
  }

  /// The table of positions is stretched over the tile, so a patch lies among four of its rows.
  void locate(const Patch& patch, ir::StepInputs& step) const override {
    std::int64_t corner = 0;
    for (const auto& [place, count] : {std::pair{patch.y, patch.grid.height}, {patch.x, patch.grid.width}}) {
      const float stretched = static_cast<float>(place * (table_side_ - 1)) /
                              static_cast<float>(std::max<std::int64_t>(count - 1, 1));
      const std::int64_t before = std::min(static_cast<std::int64_t>(stretched), table_side_ - 2);
      corner = corner * table_side_ + before;
      step.features.insert(step.features.end(),
                           {static_cast<float>(place), stretched - static_cast<float>(before)});
    }
    step.position_ids.push_back(static_cast<std::int32_t>(corner));
  }

 private:
  static constexpr float epsilon = 1e-6F;

  static std::int64_t read_pixels(const Config& images, std::string_view old_key, std::string_view key,
                                  int usual) {
    return std::min(images.size(old_key, images.get("size", Config::empty()).size(key, usual)),
                    media::max_pixels);
  }

  Value interpolate_positions(const Weights& w, const Value& down, const Value& across) const {
    const Value table = w["pos_embed"].matrix("weight", positions_, width_);
    const auto corner = [&](std::int64_t offset) {
      const Range rows{offset, offset + table_side_ * (table_side_ - 1) - 1};
      return gather(submatrix(table, rows, {0, width_}), input(ir::Input::position_ids));
    };
    const auto mix = [](const Value& a, const Value& b, const Value& share) { return a + (b - a) * share; };
    return mix(mix(corner(0), corner(1), across), mix(corner(table_side_), corner(table_side_ + 1), across),
               down);
  }

  /// The last layer's results, and then each tapped layer's.
  Value body(const Weights& visual) const {
    const std::int64_t inner = config_.size("intermediate_size", 4304);
    const int layers = read_layer_count(config_, "depth", 27);
    const Activation activation = read_activation(config_, "hidden_act", "gelu_pytorch_tanh");
    ir::AttentionOptions options = read_tile_attention(config_, "num_heads", 16, width_);
    if (options.head_size % 4 != 0) config_.reject("num_heads", "must leave a head size that 4 divides");

    const std::int64_t values = form.patch.values();
    const auto [pixels, row, down, column, across] =
        split_columns(ir::features(values + 4), values, 1, 1, 1, 1);
    const Value angles = ir::join({axis_angles(row, options.head_size / 4, config_, 1e4),
                                   axis_angles(column, options.head_size / 4, config_, 1e4)});
    const auto turn = [&](const Value& heads) { return rope(heads, cos(angles), sin(angles)); };
    Value x = dense(pixels, visual["patch_embed"]["proj"], width_, with_bias) +
              interpolate_positions(visual, down, across);
    std::vector<Value> results;
    for (options.layer = 0; options.layer < layers; ++options.layer) {
      const Weights w = visual["blocks"][options.layer];
      const auto [q, k, v] =
          split_columns(dense(layer_norm(x, w["norm1"], epsilon), w["attn"]["qkv"], 3 * width_, with_bias),
                        width_, width_, width_);
      x = x + dense(attention(turn(q), turn(k), v, options), w["attn"]["proj"], width_, with_bias);
      const Value hidden =
          dense(layer_norm(x, w["norm2"], epsilon), w["mlp"]["linear_fc1"], inner, with_bias);
      x = x + dense(activate(activation, hidden), w["mlp"]["linear_fc2"], width_, with_bias);
      if (std::ranges::binary_search(tapped_layers_, options.layer)) results.push_back(x);
    }
    results.insert(results.begin(), layer_norm(x, visual["merger"]["norm"], epsilon));
    return joined(std::move(results));
  }

  Value connector(const Weights& visual) const {
    const std::int64_t patches = form.block_side * form.block_side;
    const std::int64_t count = 1 + std::ssize(tapped_layers_);
    const Value features = ir::features(patches * count * width_);
    std::vector<Value> embeddings(count);
    for (int result = 0; result < count; ++result) {
      std::vector<Value> parts(patches);
      for (std::int64_t patch = 0; patch < patches; ++patch)
        parts[patch] =
            slice(features, {(patch * count + result) * width_, (patch * count + result + 1) * width_});
      const Weights w = result == 0 ? visual["merger"] : visual["deepstack_merger_list"][result - 1];
      const Value block = result == 0 ? joined(parts) : layer_norm(joined(parts), w["norm"], epsilon);
      const Value hidden =
          activate(Activation::gelu, dense(block, w["linear_fc1"], patches * width_, with_bias));
      embeddings[result] = dense(hidden, w["linear_fc2"], form.columns / count, with_bias);
    }
    return joined(std::move(embeddings));
  }

  static Value joined(std::vector<Value> parts) {
    return parts.size() == 1 ? parts[0] : ir::join(std::move(parts));
  }

  Config config_;
  std::int64_t width_ = config_.size("hidden_size", 1152);
  std::int64_t positions_ = config_.size("num_position_embeddings", 2304);
  std::int64_t table_side_ = static_cast<std::int64_t>(std::sqrt(positions_));
  std::vector<std::int64_t> tapped_layers_;
  std::int64_t least_pixels_;
  std::int64_t most_pixels_;
};

}  // namespace

std::unique_ptr<Tower> qwen3_vl_tower(const PictureSettings& settings) {
  const auto vision = settings.model.get<Config>("vision_config");
  auto layers = vision.get<std::vector<std::int64_t>>("deepstack_visual_indexes", {8, 16, 24});
  const bool ascends = std::ranges::adjacent_find(layers, std::greater_equal()) == layers.end();
  if (!layers.empty() && (!ascends || layers.front() < 0 || layers.back() >= vision.size("depth", 27)))
    vision.reject("deepstack_visual_indexes", "must name layers of the tower, in order");
  return std::make_unique<QwenTower>(settings, vision, std::move(layers));
}

std::unique_ptr<Tower> qwen3_5_tower(const PictureSettings& settings) {
  return std::make_unique<QwenTower>(settings, settings.model.get<Config>("vision_config"),
                                     std::vector<std::int64_t>());
}

}  // namespace pestle::models
