// The attention kernel on its own, where a long context costs no long prompt and the cache can hold anything.
#include "cpu/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/attention_kernels.hpp"
#include "support/floats.hpp"
#include "support/random.hpp"

namespace pestle::cpu {
namespace {

using device::CacheType;
using device::page_tokens;
using device::Space;

constexpr float scale = 0.25F;
constexpr float infinity = std::numeric_limits<float>::infinity();

struct Shape {
  int size;
  int heads;
  int group;
  int window = 0;

  std::int64_t key_columns() const { return heads * size; }
  std::int64_t query_columns() const { return group * key_columns(); }
};

/// `cached` tokens, then `fresh` ones that are in the step. Only those have queries.
struct Sequence {
  Sequence(test::Random& random, const Shape& shape, int cached_tokens, int fresh_tokens)
      : cached(cached_tokens),
        fresh(fresh_tokens),
        queries(random.normal(fresh * shape.query_columns())),
        keys(random.normal((cached + fresh) * shape.key_columns())),
        values(random.normal(std::ssize(keys))) {}

  int cached;
  int fresh;
  std::vector<float> queries;
  std::vector<float> keys;
  std::vector<float> values;
};

struct Machine {
  Isa isa = supported_isas().back();
  int threads = 1;
  std::byte rubbish{0xff};  ///< What the cache and the scratch hold before they are written.
};

/// The results of one step over all the sequences.
std::vector<float> attend(const Shape& shape, std::vector<Sequence> sequences, CacheType type,
                          const Machine& machine = {}) {
  const HeadLayout layout{type, shape.size};
  const std::int64_t page_bytes = shape.heads * layout.bytes();
  std::vector<device::Segment> segments;
  std::vector<float> rows;  // Each is a token's query, key and value.
  int tokens = 0;
  int pages = 0;
  for (const Sequence& sequence : sequences) {
    segments.push_back({tokens, sequence.fresh, sequence.cached, pages});
    tokens += sequence.fresh;
    pages += static_cast<int>(ceil_div(sequence.cached + sequence.fresh, page_tokens));
    for (int token = 0; token < sequence.fresh; ++token) {
      const auto append = [&](const std::vector<float>& matrix, int row, std::int64_t columns) {
        rows.insert(rows.end(), matrix.begin() + row * columns, matrix.begin() + (row + 1) * columns);
      };
      append(sequence.queries, token, shape.query_columns());
      append(sequence.keys, sequence.cached + token, shape.key_columns());
      append(sequence.values, sequence.cached + token, shape.key_columns());
    }
  }
  std::vector<std::int32_t> page_table(pages);
  for (int page = 0; page < pages; ++page) page_table[page] = pages - 1 - page;

  const std::int64_t stride = shape.query_columns() + 2 * shape.key_columns();
  const auto columns = [&](std::int64_t first, std::int64_t count) {
    return device::Operand{Space::arena, first * std::int64_t{sizeof(float)}, stride, count};
  };
  const device::Attention attention{columns(0, shape.query_columns()),
                                    columns(shape.query_columns(), shape.key_columns()),
                                    columns(stride - shape.key_columns(), shape.key_columns()),
                                    scale,
                                    {type, shape.heads, shape.size, 0, page_bytes},
                                    {{Space::inputs}, {Space::constants, 0, 1, 1}},
                                    shape.window};
  std::vector<std::byte> cache(pages * page_bytes, machine.rubbish);
  std::vector<std::byte> scratch(machine.threads * scratch_bytes(attention), machine.rubbish);
  std::vector<float> out(tokens * shape.query_columns());
  ThreadPool pool(machine.threads);
  const auto bytes = [](auto& array) { return reinterpret_cast<std::byte*>(array.data()); };
  const Context context{
      .isa = machine.isa,
      .pool = pool,
      .buffers = {bytes(out), bytes(page_table), bytes(segments), bytes(rows), cache.data()},
      .scratch = scratch.data(),
      .scratch_bytes = scratch_bytes(attention),
      .size = {tokens, tokens, std::ssize(segments)}};

  for (std::size_t i = 0; i < sequences.size(); ++i) {
    for (int head = 0; head < shape.heads; ++head) {
      const HeadWork work{
          .cache = {layout, &cache[head * layout.bytes()], page_bytes, &page_table[segments[i].first_page]},
          .keys = {&sequences[i].keys[head * shape.size], shape.key_columns()},
          .values = {&sequences[i].values[head * shape.size], shape.key_columns()}};
      with_isa(machine.isa, [&]<Isa isa> {
        AttentionKernels<isa>::store(work, {0, sequences[i].cached}, context.scratch_of(0));
      });
    }
  }
  run(attention, {Space::weights, 0, shape.query_columns(), shape.query_columns()}, context);
  return out;
}

/// The last query head of the sequence's last token, in double precision.
std::vector<float> exact_last_head(const Shape& shape, const Sequence& sequence) {
  const float* query = &sequence.queries[sequence.queries.size() - shape.size];
  const auto last_head = [&](const std::vector<float>& matrix, int token) {
    return &matrix[(token + 1) * shape.key_columns() - shape.size];
  };
  std::vector<double> scores(sequence.cached + sequence.fresh);
  for (int token = 0; token < std::ssize(scores); ++token) {
    const float* key = last_head(sequence.keys, token);
    for (int i = 0; i < shape.size; ++i) scores[token] += double{scale} * query[i] * key[i];
  }
  if (shape.window > 0 && shape.window < std::ssize(scores))
    std::fill(scores.begin(), scores.end() - shape.window, -infinity);
  const double largest = *std::ranges::max_element(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - largest);
  std::vector<double> sums(shape.size);
  for (int token = 0; token < std::ssize(scores); ++token) {
    const float* value = last_head(sequence.values, token);
    for (int i = 0; i < shape.size; ++i) sums[i] += scores[token] / total * value[i];
  }
  return {sums.begin(), sums.end()};
}

bool all_nan(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isnan(value); });
}

class EachCache : public testing::TestWithParam<CacheType> {
 public:
  static float tolerance() {
    return GetParam() == CacheType::f32 ? 1e-6F : GetParam() == CacheType::f16 ? 1e-3F : 2e-2F;
  }

  /// Right on one thread, and the same bits on these numbers of threads and on every instruction set.
  static void check(const Shape& shape, const std::vector<Sequence>& sequences,
                    const std::vector<int>& threads) {
    const std::vector<float> alone = attend(shape, sequences, GetParam());
    EXPECT_TRUE(test::all_close(std::span(alone).last(shape.size), exact_last_head(shape, sequences.back()),
                                tolerance()));
    for (const int count : threads)
      EXPECT_TRUE(test::same_bits(attend(shape, sequences, GetParam(), {.threads = count}), alone)) << count;
    for (const Isa isa : supported_isas())
      EXPECT_TRUE(test::same_bits(attend(shape, sequences, GetParam(), {isa, 2}), alone)) << name_of(isa);
  }

  test::Random random{1};
};

INSTANTIATE_TEST_SUITE_P(Attention, EachCache,
                         testing::Values(CacheType::f32, CacheType::f16, CacheType::q8));

TEST_P(EachCache, DecodesAnyHeadShapeOnAnyNumberOfThreads) {
  for (const Shape shape : {Shape{64, 3, 3}, {128, 1, 2}, {112, 1, 1}, {48, 1, 4}, {7, 2, 5}, {16, 1, 71}}) {
    SCOPED_TRACE(shape.size);
    check(shape, {{random, shape, 0, 1}, {random, shape, 256, 1}, {random, shape, 602, 1}}, {3, 32});
  }
}

TEST_P(EachCache, SplitsAStepThatCrossesIntoANewBlock) {
  const Shape shape{16, 2, 3};
  for (const int fresh : {2, 7, 20}) check(shape, {{random, shape, 512 - fresh / 2, fresh}}, {3, 9});
}

TEST_P(EachCache, TakesRoundsOverAContextWhosePartsDoNotFitAtOnce) {
  // Two threads have room for 15 blocks of these 128 rows, and the first of the two tokens sees only 30.
  const Shape shape{4, 1, 64};
  check(shape, {{random, shape, 300, 1}, {random, shape, 30 * softmax_block - 1, 2}, {random, shape, 700, 1}},
        {3});
}

TEST_P(EachCache, SeesOnlyItsWindowWhetherTokensComeTogetherOrOneByOne) {
  for (const int window : {1, 5, 64, 250, 300}) {
    for (const int fresh : {9, 70}) {
      SCOPED_TRACE(window);
      // The step's windows start on both sides of a block's edge.
      const Shape shape{16, 2, 2, window};
      const Sequence whole(random, shape, 512 + window - fresh / 2, fresh);
      check(shape, {whole}, {3, 9});
      const std::vector<float> together = attend(shape, {whole}, GetParam());
      for (const int token : {0, fresh / 2 - 1, fresh / 2}) {
        Sequence single = whole;
        single.cached += token;
        single.fresh = 1;
        single.queries.erase(single.queries.begin(), single.queries.begin() + token * shape.query_columns());
        EXPECT_TRUE(test::same_bits(
            attend(shape, {single}, GetParam(), {.threads = 2}),
            std::span(together).subspan(token * shape.query_columns(), shape.query_columns())));
      }
    }
  }
}

TEST_P(EachCache, TakesRoundsOverALongWindow) {
  const Shape shape{4, 1, 64, 20 * softmax_block};
  check(shape, {{random, shape, 23 * softmax_block - 2, 2}}, {3});
}

TEST_P(EachCache, ReadsNoPageBehindTheWindow) {
  const Shape shape{16, 1, 2, 100};
  Sequence sequence(random, shape, 5 * page_tokens + 99, 20);
  const std::vector<float> expected = attend(shape, {sequence}, GetParam());
  for (auto* matrix : {&sequence.keys, &sequence.values})
    std::fill_n(matrix->begin(), 5 * page_tokens * shape.size, NAN);
  for (const int threads : {1, 3})
    EXPECT_TRUE(test::same_bits(attend(shape, {sequence}, GetParam(), {.threads = threads}), expected));
}

TEST_P(EachCache, GivesEachOfManySequencesWhatItGetsAlone) {
  const Shape shape{8, 1, 2};
  std::vector<Sequence> sequences;
  std::vector<float> expected;
  for (int i = 0; i < 70; ++i) {
    sequences.emplace_back(random, shape, random.between(0, 400), i % 30 == 0 ? 100 : random.between(1, 3));
    std::ranges::copy(attend(shape, {sequences.back()}, GetParam()), std::back_inserter(expected));
  }
  EXPECT_TRUE(test::same_bits(attend(shape, sequences, GetParam(), {.threads = 3}), expected));
}

TEST_P(EachCache, IgnoresWhatPagesHeldBefore) {
  const Shape shape{20, 2, 2};
  const std::vector<Sequence> sequences{
      {random, shape, 0, 1}, {random, shape, 9, 30}, {random, shape, 257, 2}};
  const std::vector<float> clean = attend(shape, sequences, GetParam(), {.rubbish = std::byte{0}});
  for (const std::byte rubbish : {std::byte{0xff}, std::byte{0x7b}, std::byte{0x01}})
    EXPECT_TRUE(
        test::same_bits(attend(shape, sequences, GetParam(), {.threads = 2, .rubbish = rubbish}), clean));
}

TEST_P(EachCache, PassesWhatIsNotFiniteToLaterTokensOnly) {
  const Shape shape{16, 1, 1};
  const Sequence healthy(random, shape, 250, 12);
  const std::vector<float> expected = attend(shape, {healthy}, GetParam());
  const std::int64_t before = 3 * shape.size;
  for (const auto matrix : {&Sequence::keys, &Sequence::values}) {
    for (const float poison : {NAN, infinity}) {
      Sequence sequence = healthy;
      (sequence.*matrix)[253 * shape.size] = poison;
      for (int token = 3; token < 12; ++token) sequence.queries[token * shape.size] = 1;
      for (const Isa isa : supported_isas()) {
        const std::vector<float> out = attend(shape, {sequence}, GetParam(), {isa, 2});
        EXPECT_TRUE(test::same_bits(std::span(out).first(before), std::span(expected).first(before)));
        for (int token = 3; token < 12; ++token) EXPECT_FALSE(std::isfinite(out[token * shape.size]));
      }
    }
  }
}

TEST_P(EachCache, TakesRowsOfZeros) {
  const Shape shape{24, 1, 2};
  Sequence sequence(random, shape, 40, 1);
  std::fill_n(sequence.keys.begin(), 20 * shape.size, 0.0F);
  std::fill_n(sequence.values.begin() + 10 * shape.size, 20 * shape.size, 0.0F);
  std::fill_n(sequence.values.begin(), shape.size, 1e-42F);
  check(shape, {sequence}, {});
  std::ranges::fill(sequence.values, 0.0F);
  EXPECT_EQ(attend(shape, {sequence}, GetParam()), std::vector<float>(shape.query_columns()));
}

TEST_P(EachCache, PicksOneValueWhenScoresAreHuge) {
  const Shape shape{16, 1, 1};
  Sequence sequence(random, shape, 600, 1);
  std::ranges::copy(sequence.queries, sequence.keys.begin() + 300 * shape.size);
  for (int i = 0; i < shape.size; ++i) sequence.keys[300 * shape.size + i] *= 10;
  for (float& query : sequence.queries) query *= 1e20F;
  check(shape, {sequence}, {});
}

TEST(HalfCache, GivesNaNForAKeyOrValueThatOverflows) {
  const Shape shape{16, 1, 1};
  test::Random random(1);
  Sequence sequence(random, shape, 5, 1);
  // An infinite key would get no weight from this query, where the true one gets a fair share.
  sequence.queries[0] = -1e-6F;
  for (const Isa isa : supported_isas()) {
    sequence.keys[0] = 65519;
    sequence.values[0] = -65519;
    EXPECT_TRUE(test::all_close(attend(shape, {sequence}, CacheType::f16, {isa}),
                                exact_last_head(shape, sequence), 2e-3F));
    sequence.values[0] = -65520;
    EXPECT_TRUE(std::isnan(attend(shape, {sequence}, CacheType::f16, {isa})[0]));
    sequence.keys[0] = 65520;
    EXPECT_TRUE(all_nan(attend(shape, {sequence}, CacheType::f16, {isa})));
  }
}

TEST(ByteCache, TakesEightAndAHalfBitsAValue) {
  EXPECT_EQ((HeadLayout{CacheType::q8, 64}.bytes()) * 8, 8.5 * 2 * 64 * page_tokens);
}

TEST(ByteCache, KeepsItsLargestSumsWithin32Bits) {
  // One loud channel rotates to the largest integer in every channel, and equal scores give the largest
  // weights.
  for (const int size : {512, 1024, 4096}) {
    const Shape shape{size, 1, 1};
    test::Random random(1);
    Sequence sequence(random, shape, softmax_block, 1);
    for (auto* matrix : {&sequence.queries, &sequence.keys, &sequence.values}) {
      for (std::int64_t i = 0; i < std::ssize(*matrix); ++i) (*matrix)[i] = i % size == 0 ? 2 : 0;
    }
    sequence.keys[softmax_block * size] = sequence.values[softmax_block * size] = -2;
    for (const Isa isa : supported_isas()) {
      EXPECT_TRUE(test::all_close(attend(shape, {sequence}, CacheType::q8, {isa}),
                                  exact_last_head(shape, sequence), 1e-5F));
    }
  }
}

TEST(ByteCache, KeepsManySmallWeightsBesideAFirstOrALateTokenThatHasMost) {
  const Shape shape{16, 1, 1};
  for (const int loud : {0, 700, 760}) {
    test::Random random(1);
    Sequence sequence(random, shape, 800, 1);
    for (auto* matrix : {&sequence.queries, &sequence.keys, &sequence.values}) std::ranges::fill(*matrix, 0);
    for (int token = 0; token <= 800; ++token) sequence.values[token * shape.size] = token == loud ? -1 : 1;
    // Each other token weighs 1/800 as much, which one byte would round to nothing.
    sequence.queries[0] = 1;
    sequence.keys[loud * shape.size] = std::log(800.0F) / scale;
    EXPECT_NEAR(attend(shape, {sequence}, CacheType::q8)[0], 0, 2e-3) << loud;
  }
}

TEST(ByteCache, KeepsSmallChannelsBesideAnOutlier) {
  const Shape shape{128, 1, 1};
  test::Random random(1);
  Sequence sequence(random, shape, 0, 1);
  // Scaled to this outlier without a rotation, other channels would be up to 1.2 off, and 0.7 on average.
  sequence.values[5] = 300;
  const std::vector<float> out = attend(shape, {sequence}, CacheType::q8);
  for (int i = 0; i < shape.size; ++i) EXPECT_NEAR(out[i], sequence.values[i], 0.25);
}

}  // namespace
}  // namespace pestle::cpu
