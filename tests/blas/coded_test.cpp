#include <numeric>

#include "blas/chosen_panels.hpp"
#include "blas/coded_weights.hpp"
#include "blas/packed_weights.hpp"
#include "blas/weight_kernels.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"

namespace pestle::blas {
namespace {

/// A packed matrix as a file would hold it.
struct Stored {
  explicit Stored(const PackedMatrix& packed)
      : codes(packed.layout.outputs * packed.layout.groups() * packed.layout.coding.bits * 8),
        scales(packed.layout.outputs * packed.layout.groups() * 2),
        matrix{packed.layout.coding,
               packed.layout.outputs,
               {0, packed.layout.inputs},
               packed.layout.inputs,
               codes.data(),
               scales.data(),
               packed.data,
               packed.data + packed.layout.header_bytes() / 2} {
    for (std::int64_t panel = 0; panel < packed.layout.panels(); ++panel)
      store_panel(packed.layout, panel, packed.panel(panel), codes.data(), scales.data());
  }

  std::vector<std::byte> codes;
  std::vector<std::byte> scales;
  CodedMatrix matrix;
};

TEST(CodedWeights, AreStoredAndPackedAgainWithNoChange) {
  test::Random random(1);
  for (const int bits : {3, 4, 5, 6, 8}) {
    const PackedLayout layout{DType::f32, 37, 150, 1, WeightFormat::rotated(bits)};
    const test::PackedWeights weights(layout, random.normal(37 * 150, 1, 0.1F));
    const Stored stored(weights.matrix());
    const CodedMatrix parts[] = {stored.matrix.part({0, 5}, {0, 150}), stored.matrix.part({5, 37}, {0, 150})};
    for (std::int64_t panel = 0; panel < layout.panels(); ++panel) {
      std::vector<std::byte> packed(layout.panel_bytes(), std::byte{0xff});
      EXPECT_EQ(repack_panel(layout, parts, panel, packed.data()), nullptr);
      EXPECT_TRUE(std::equal(packed.begin(), packed.end(), weights.matrix().panel(panel))) << bits;
    }
    std::vector<float> expected(150);
    std::vector<float> decoded(80);
    unpack_row(weights.matrix(), 20, expected.data());
    decode_row(stored.matrix.part({18, 30}, {61, 141}), 2, decoded.data());
    EXPECT_TRUE(test::same_bits(decoded, std::span(expected).subspan(61, 80))) << bits;
  }
}

TEST(CodedWeights, ThatWouldOverflowSixteenBitSumsAreRefused) {
  const PackedLayout layout{DType::f32, 16, 64, 1, WeightFormat::rotated(8)};
  const test::PackedWeights weights(layout, test::Random(2).normal(16 * 64));
  Stored stored(weights.matrix());
  std::fill_n(stored.codes.begin() + 64, 64, std::byte{0xff});
  std::vector<std::byte> packed(layout.panel_bytes());
  EXPECT_EQ(repack_panel(layout, {&stored.matrix, 1}, 0, packed.data()), &stored.matrix);
}

TEST(CodedWeights, AreRoundedAlikeOnEveryInstructionSet) {
  test::Random random(3);
  const std::vector<float> weights = random.normal(group_size * panel_width);
  const std::vector<float> carried = random.normal(group_size * tile_width, 0.1F);
  std::vector<float> shares = random.normal(group_size * group_size, 0.05F);
  for (int i = 0; i < group_size; ++i) shares[i * group_size + i] = 1;
  const GroupFeedback feedback{carried.data(), shares.data(), group_size};
  const auto rounded = [&](Isa isa, int bits) {
    GroupValues values{};
    std::ranges::copy(std::as_bytes(std::span(weights)), reinterpret_cast<std::byte*>(&values));
    std::vector<std::byte> panels(2048);
    with_isa(isa, [&]<Isa chosen> {
      WeightKernels<chosen>::round(values, {{1, 0, 1}}, &feedback, bits, 0, panels.data());
      WeightKernels<chosen>::narrow(panels.data(), bits, 1, 3, &panels[1024]);
    });
    return panels;
  };
  for (const Isa isa : supported_isas()) {
    for (const int bits : {3, 4, 5, 6})
      EXPECT_EQ(rounded(isa, bits), rounded(Isa::portable, bits)) << name_of(isa);
  }
}

TEST(ScanAndRefine, GivesTheBestPanelsWideAndTheRestNarrow) {
  test::Random random(4);
  constexpr std::int64_t outputs = 60 * panel_width - 3;
  const PackedLayout layout{DType::f32, outputs, 70, 1, WeightFormat::rotated(6)};
  const test::PackedWeights wide(layout, random.normal(outputs * 70));
  std::vector<std::byte> bytes(wide.matrix().data, wide.matrix().panel(layout.panels()));
  const PackedMatrix scan{layout.coded_as(WeightFormat::rotated(3)), bytes.data()};
  for (std::int64_t panel = 0; panel < layout.panels(); ++panel)
    narrow_panel(layout, wide.matrix().panel(panel), 3, &bytes[scan.panel(panel) - scan.data]);

  const std::vector<float> x = random.normal(51 * 70);
  const std::vector<float> exact = test::multiply(x, wide);
  test::PlainProduct narrow(x, scan);
  multiply(narrow.product, Isa::portable, test::pool_of(1));
  std::vector<float> expected = narrow.out;
  for (std::int64_t first = 0; first < std::ssize(expected); first += outputs) {
    std::vector<std::int64_t> panels(layout.panels());
    std::iota(panels.begin(), panels.end(), 0);
    std::ranges::sort(panels, std::greater{}, [&](std::int64_t panel) {
      return std::ranges::max(
          std::span(narrow.out).subspan(first + panel * panel_width, layout.rows_of(panel).size()));
    });
    for (const std::int64_t panel : std::span(panels).first(refined_panels))
      std::copy_n(&exact[first + panel * panel_width], layout.rows_of(panel).size(),
                  &expected[first + panel * panel_width]);
    const auto best = std::max_element(exact.begin() + first, exact.begin() + first + outputs);
    EXPECT_EQ(expected[best - exact.begin()], *best);
  }
  for (const Isa isa : supported_isas()) {
    test::PlainProduct refined(x, wide.matrix());
    scan_and_refine(refined.product, scan, isa, test::pool_of(3));
    EXPECT_TRUE(test::same_bits(refined.out, expected)) << name_of(isa);
  }
}

}  // namespace
}  // namespace pestle::blas
