// Gemma 4: the whole picture, scaled to a budget of tokens, through layers like those of its language model.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/constant_values.hpp"
#include "ir/ops/rope.hpp"
#include "models/towers/families.hpp"
#include "models/towers/parts.hpp"

namespace pestle::models {
namespace {

class Gemma4Tower final : public Tower {
 public:
  Gemma4Tower(const PictureSettings& settings, const Config& vision)
      : Tower({.placeholder = settings.token("image_token", "<|image|>"),
               .row_token = settings.token("image_token", "<|image|>"),
               .processor =
                   {settings.images,
                    {.filter = media::Filter::bicubic, .normalizes = false, .mean = {0}, .deviation = {1}}},
               .patch = {.side = read_side(vision, "patch_size", 16), .channels_last = true},
               .block_side = read_side(vision, "pooling_kernel_size", 3),
               .columns = read_text_width(settings.model, 2304)}),
        config_(vision),
        budget_(read_side(settings.images, "max_soft_tokens", 280)),
        start_token_(settings.token("boi_token", "<|image>")),
        end_token_(settings.token("eoi_token", "<image|>")) {
    require_resizing(settings.images);
    require_equal(settings.images, "patch_size", 16, form.patch.side);
    require_equal(settings.images, "pooling_kernel_size", 3, form.block_side);
    if (budget_ * form.block_side > positions_)
      vision.reject("position_embedding_size", "must be at least max_soft_tokens times pooling_kernel_size");
  }

  Tiling tiling(media::Size picture) const override {
    const std::int64_t block = form.patch.side * form.block_side;
    const double scale =
        std::sqrt(static_cast<double>(budget_ * block * block) / static_cast<double>(picture.area()));
    const auto blocks = [&](std::int64_t length) {
      return static_cast<std::int64_t>(scale * static_cast<double>(length) / static_cast<double>(block));
    };
    media::Size grid{blocks(picture.width), blocks(picture.height)};
    if (grid.area() == 0) {
      const auto ratio = [&](std::int64_t a, std::int64_t b) {
        return std::clamp<std::int64_t>(a / b, 1, budget_);
      };
      grid = {ratio(picture.width, picture.height), ratio(picture.height, picture.width)};
    }
    return {.sizes = {{grid.width * block, grid.height * block}},
            .text = start_token_ + repeat(form.row_token, grid.area()) + end_token_};
  }

  TowerGraphs build(const Weights& root) const override {
    const Weights w = root["vision_tower"];
    Value pooled = block_mean(ir::features(form.block_side * form.block_side * width_), width_) *
                   ir::scalar(static_cast<float>(std::sqrt(width_)));
    if (config_.get("standardize", false))
      pooled = (pooled - w.vector("std_bias", width_)) * w.vector("std_scale", width_);
    return {body(w), dense(rms_norm(pooled, ir::scalar(1), epsilon_),
                           root["embed_vision"]["embedding_projection"], form.columns, no_bias)};
  }

  void locate(const Patch& patch, ir::StepInputs& step) const override {
    (step.*declaration(columns).list).push_back(static_cast<std::int32_t>(patch.x));
    (step.*declaration(rows).list).push_back(static_cast<std::int32_t>(patch.y));
  }

 private:
  static constexpr ir::Input columns = ir::Input::position_ids;
  static constexpr ir::Input rows = ir::Input::token_types;

  /// The smaller models were trained with bounds on each product's inputs and outputs.
  Value clip(Value x, const Weights& w, std::string_view what) const {
    if (!config_.get("use_clipped_linears", false)) return x;
    for (const auto& [end, op] : {std::pair{"min", ir::Op::maximum}, {"max", ir::Op::minimum}}) {
      const double bound = value_at(w.vector(fmt::format("{}_{}", what, end), 1)->get<ir::Constant>(), 0, 0);
      if (!std::isinf(bound)) x = make(op, {x, ir::scalar(static_cast<float>(bound))});
    }
    return x;
  }

  Value project(const Value& x, const Weights& w, std::int64_t outputs) const {
    return clip(dense(clip(x, w, "input"), w["linear"], outputs, no_bias), w, "output");
  }

  /// The first half of each head turns with the patch's column, and the second with its row.
  Value turn(Value heads) const {
    for (const ir::Input axis : {columns, rows}) {
      const Value angles = axis_angles(to_float(input(axis)), head_size_ / 4, config_, 100);
      heads = rope(heads, cos(angles), sin(angles), {head_size_, axis == rows ? head_size_ / 2 : 0});
    }
    return heads;
  }

  Value attend(const Value& x, const Weights& w, int layer) const {
    const std::int64_t heads = config_.size("num_attention_heads", 12);
    const std::int64_t shared_heads = config_.size("num_key_value_heads", 12);
    if (heads % shared_heads != 0) config_.reject("num_key_value_heads", "must divide num_attention_heads");
    if (head_size_ % 4 != 0) config_.reject("head_dim", "must be a multiple of 4");
    const auto turned = [&](const char* projection, const char* norm, std::int64_t count) {
      const Value projected = project(x, w[projection], count * head_size_);
      return turn(head_norm(projected, w[norm].vector("weight", head_size_), epsilon_));
    };
    const Value values = unit_heads(project(x, w["v_proj"], shared_heads * head_size_), head_size_, epsilon_);
    const Value mixed = attention(turned("q_proj", "q_norm", heads), turned("k_proj", "k_norm", shared_heads),
                                  values, {.layer = layer, .head_size = head_size_, .causal = false});
    return project(mixed, w["o_proj"], width_);
  }

  Value body(const Weights& tower) const {
    const std::int64_t inner = config_.size("intermediate_size", 3072);
    const int layers = read_layer_count(config_, "num_hidden_layers", 16);
    const Activation activation = read_activation(config_, "hidden_activation", "gelu_pytorch_tanh");

    const Value tables = tower["patch_embedder"].matrix("position_embedding_table", 2 * positions_, width_);
    const auto look_up = [&](ir::Input axis, std::int64_t first) {
      return gather(submatrix(tables, {first, first + budget_ * form.block_side}, {0, width_}), input(axis));
    };
    const Value pixels = (ir::features(form.patch.values()) + -0.5F) * ir::scalar(2);
    Value x = dense(pixels, tower["patch_embedder"]["input_proj"], width_, no_bias) +
              (look_up(columns, 0) + look_up(rows, positions_));
    for (int layer = 0; layer < layers; ++layer) {
      const Weights w = tower["encoder"]["layers"][layer];
      const auto norm = [&](const Value& value, const char* name) {
        return rms_norm(value, w[name], epsilon_);
      };
      x = x + norm(attend(norm(x, "input_layernorm"), w["self_attn"], layer), "post_attention_layernorm");
      const Value h = norm(x, "pre_feedforward_layernorm");
      const Value hidden = activate(activation, project(h, w["mlp"]["gate_proj"], inner)) *
                           project(h, w["mlp"]["up_proj"], inner);
      x = x + norm(project(hidden, w["mlp"]["down_proj"], width_), "post_feedforward_layernorm");
    }
    return x;
  }

  Config config_;
  std::int64_t width_ = config_.size("hidden_size", 768);
  std::int64_t head_size_ = config_.size("head_dim", 64);
  std::int64_t positions_ = config_.size("position_embedding_size", 10240);
  float epsilon_ = read_epsilon(config_, "rms_norm_eps", 1e-6);
  std::int64_t budget_;
  std::string start_token_;
  std::string end_token_;
};

}  // namespace

std::unique_ptr<Tower> gemma4_tower(const PictureSettings& settings) {
  return std::make_unique<Gemma4Tower>(settings, settings.model.get<Config>("vision_config"));
}

}  // namespace pestle::models
