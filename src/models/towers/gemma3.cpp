// Gemma 3 (Gemma Team, 2025): SigLIP over the whole picture, squeezed into a square, and averaged in blocks.
#include <fmt/core.h>

#include <cmath>

#include "models/towers/families.hpp"
#include "models/towers/parts.hpp"
#include "models/towers/siglip.hpp"

namespace pestle::models {
namespace {

std::int64_t read_pooling(const Config& config, const Siglip& siglip) {
  const std::int64_t tokens = config.size("mm_tokens_per_image", 256);
  const std::int64_t across = std::llround(std::sqrt(tokens));
  if (across * across != tokens || siglip.patches_across % across != 0)
    config.reject("mm_tokens_per_image", "must be a square whose side divides the number of patches across");
  return siglip.patches_across / across;
}

class Gemma3Tower final : public Tower {
 public:
  Gemma3Tower(const PictureSettings& settings, const Siglip& siglip)
      : Tower({.placeholder = settings.token("boi_token", "<start_of_image>"),
               .row_token = settings.token("image_token", "<image_soft_token>"),
               .processor = {settings.images, {}},
               .patch = siglip.patch,
               .block_side = read_pooling(settings.model, siglip),
               .columns = read_text_width(settings.model, 2304)}),
        siglip_(siglip),
        end_token_(settings.token("eoi_token", "<end_of_image>")) {
    require_resizing(settings.images);
    if (settings.images.get("do_pan_and_scan", false))
      settings.images.reject("do_pan_and_scan", "is true, which is not supported");
    for (const char* key : {"width", "height"})
      require_equal(settings.images.get("size", Config::empty()), key, 224, siglip.tile_side);
    require_equal(settings.processor, "image_seq_length", grid_of(tile_).area(), grid_of(tile_).area());
  }

  Tiling tiling(media::Size /*picture*/) const override {
    const std::string rows = repeat(form.row_token, grid_of(tile_).area());
    return {.sizes = {tile_}, .text = fmt::format("\n\n{}{}{}\n\n", form.placeholder, rows, end_token_)};
  }

  TowerGraphs build(const Weights& root) const override {
    const std::int64_t width = siglip_.width;
    const Weights w = root["multi_modal_projector"];
    const Value pooled = block_mean(ir::features(form.block_side * form.block_side * width), width);
    const Value normed =
        rms_norm(pooled, w["mm_soft_emb_norm"].vector("weight", width) + 1.0F, siglip_.epsilon);
    return {siglip_(root["vision_tower"]),
            linear(normed, transpose(w.matrix("mm_input_projection_weight", width, form.columns)))};
  }

  void locate(const Patch& patch, ir::StepInputs& step) const override { Siglip::locate(patch, step); }

 private:
  Siglip siglip_;
  media::Size tile_{siglip_.tile_side, siglip_.tile_side};
  std::string end_token_;
};

}  // namespace

std::unique_ptr<Tower> gemma3_tower(const PictureSettings& settings) {
  const Config defaults = Config::parse(R"({"hidden_size": 768})", "config.json");
  return std::make_unique<Gemma3Tower>(
      settings, Siglip(settings.model.get<Config>("vision_config").with_defaults(defaults)));
}

}  // namespace pestle::models
