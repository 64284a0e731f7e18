// Idefics3 (Laurençon et al., 2024) and SmolVLM: SigLIP over a picture's tiles, and over an overview of it.
#include <fmt/core.h>

#include <algorithm>

#include "models/towers/families.hpp"
#include "models/towers/parts.hpp"
#include "models/towers/siglip.hpp"

namespace pestle::models {
namespace {

/// Sets the longer side. `settle` gets the other, in proportion and rounded down.
media::Size with_longer_side(media::Size size, std::int64_t longer, const auto& settle) {
  const double ratio = static_cast<double>(size.width) / static_cast<double>(size.height);
  const auto other = [&](double length) { return settle(static_cast<std::int64_t>(length)); };
  if (size.width >= size.height) return {longer, other(static_cast<double>(longer) / ratio)};
  return {other(static_cast<double>(longer) * ratio), longer};
}

class Idefics3Tower final : public Tower {
 public:
  Idefics3Tower(const PictureSettings& settings, const Siglip& siglip)
      : Tower({.placeholder = "<image>",
               .row_token = "<image>",
               .processor = {settings.images, {.filter = media::Filter::lanczos}},
               .patch = siglip.patch,
               .block_side = read_side(settings.model, "scale_factor", 2),
               .columns = read_text_width(settings.model, 4096)}),
        siglip_(siglip),
        splits_(settings.images.get("do_image_splitting", true)),
        longest_(read_side(settings.images.get("size", Config::empty()), "longest_edge", 4 * 364)) {
    require_resizing(settings.images);
    require_equal(settings.images.get("max_image_size", Config::empty()), "longest_edge", 364,
                  siglip.tile_side);
    if (const Config size = settings.images.get("size", Config::empty()); size.has("height"))
      size.reject("height", "is not supported; give longest_edge");
    if (siglip.patches_across % form.block_side != 0)
      settings.model.reject("scale_factor", "must divide the number of patches across a tile");
    require_equal(settings.processor, "image_seq_len", tile_rows(), tile_rows());
  }

  Tiling tiling(media::Size picture) const override {
    const std::int64_t side = siglip_.tile_side;
    const media::Size tile{side, side};
    const media::Size fitted = with_longer_side(picture, longest_, [](std::int64_t length) {
      return std::max<std::int64_t>(length + length % 2, 1);
    });
    const auto to_whole_tiles = [&](std::int64_t length) {
      return round_up(std::max<std::int64_t>(length, 1), side);
    };
    const media::Size tiled =
        splits_
            ? with_longer_side(fitted, to_whole_tiles(std::max(fitted.width, fitted.height)), to_whole_tiles)
            : tile;
    Tiling plan{{fitted, tiled}, tile, tiled != tile};
    const std::string rows = repeat(form.row_token, tile_rows());
    if (plan.has_overview) {
      for (std::int64_t row = 1; row <= tiled.height / side; ++row) {
        for (std::int64_t column = 1; column <= tiled.width / side; ++column)
          plan.text += fmt::format("{}<row_{}_col_{}>{}", border, row, column, rows);
        plan.text += '\n';
      }
      plan.text += '\n';
    }
    plan.text += fmt::format("{0}<global-img>{1}{0}", border, rows);
    return plan;
  }

  TowerGraphs build(const Weights& root) const override {
    const Value block = ir::features(form.block_side * form.block_side * siglip_.width);
    return {siglip_(root["vision_model"]),
            dense(block, root["connector"]["modality_projection"]["proj"], form.columns, no_bias)};
  }

  void locate(const Patch& patch, ir::StepInputs& step) const override { Siglip::locate(patch, step); }

 private:
  static constexpr std::string_view border = "<fake_token_around_image>";

  std::int64_t tile_rows() const { return grid_of({siglip_.tile_side, siglip_.tile_side}).area(); }

  Siglip siglip_;
  bool splits_;
  std::int64_t longest_;
};

}  // namespace

std::unique_ptr<Tower> idefics3_tower(const PictureSettings& settings) {
  const Config defaults =
      Config::parse(R"({"hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32})", "config.json");
  return std::make_unique<Idefics3Tower>(
      settings, Siglip(settings.model.get<Config>("vision_config").with_defaults(defaults)));
}

}  // namespace pestle::models
