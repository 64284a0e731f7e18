#include "formats/foreign/mxfp4.hpp"

#include <fmt/ranges.h>

#include "formats/foreign/module.hpp"
#include "formats/fused_experts.hpp"

namespace pestle::foreign {
namespace {

constexpr int mxfp4_bytes = 16;
constexpr BlockType mxfp4_type{"MXFP4", 2 * mxfp4_bytes, mxfp4_bytes, plain_formats::mxfp4};

/// The codes are [experts][rows][blocks][16], and the rows take turns among the `projections`.
void join_experts(TensorMap& tensors, const std::string& mixture, std::string_view fused,
                  const std::vector<std::string_view>& projections) {
  Module module(tensors, fmt::format("{}.experts.{}", mixture, fused), "_blocks", "U8", 4);
  const Module::Shape& shape = module.codes().shape;
  const std::int64_t kinds = std::ssize(projections);
  if (shape[0] > max_experts || shape[1] % kinds != 0 || shape[3] != mxfp4_bytes)
    module.reject("_blocks", fmt::format("has shape {}, which is not that of MXFP4 for 1 to {} experts",
                                         shape, max_experts));
  const std::int64_t rows = shape[1] / kinds;
  const std::int64_t blocks = shape[2];
  const std::byte* const scales = module.take("_scales", {shape[0], shape[1], blocks}, "U8").bytes.data();
  for (std::int64_t index = 0; index < shape[0] * kinds; ++index) {
    const auto gather = [=, codes = module.codes().bytes.data()](std::int64_t row, std::int64_t block,
                                                                 UnpackedBlock& out) {
      const std::int64_t place = ((index / kinds * rows + row) * kinds + index % kinds) * blocks + block;
      out.fields[0][0] = static_cast<std::uint8_t>(scales[place]);
      for (int i = 0; i < mxfp4_bytes; ++i) {
        const auto two = static_cast<std::uint8_t>(codes[place * mxfp4_bytes + i]);
        out.codes[2 * i] = two & 15;
        out.codes[2 * i + 1] = two >> 4;
      }
    };
    module.put(fmt::format("{}.experts.{}.{}.weight", mixture, index / kinds, projections[index % kinds]),
               mxfp4_type, {rows, blocks * mxfp4_type.weights}, gather, "",
               index * rows * blocks * mxfp4_bytes, /*is_transposed=*/true);
  }
}

}  // namespace

void join_mxfp4(TensorMap& tensors) {
  for (const std::string& mixture : names_before(tensors, ".experts.gate_up_proj_blocks"))
    join_experts(tensors, mixture, "gate_up_proj", {"gate_proj", "up_proj"});
  for (const std::string& mixture : names_before(tensors, ".experts.down_proj_blocks"))
    join_experts(tensors, mixture, "down_proj", {"down_proj"});
}

}  // namespace pestle::foreign
