// Packed weights, and the arguments of the kernels that read them.
#pragma once

#include "gpu/kernels/indices.hpp"

namespace pestle::gpu {

/// A panel has two tiles of 16 lines: 32 outputs, or the gates and the values of 16.
inline constexpr int panel_lines = 32;
/// Inputs, as many as a quantized group has.
inline constexpr int group_inputs = 64;

/// A panel is a series of blocks, one for each group. A block is [pieces][16 lines][4 cells] of quads, so
/// that a wave's load is contiguous; a line's and a cell's quads, end to end, hold that cell of both tiles.
/// Codes of 4 or 8 bits are followed by their BF16 scales, [16 lines][2 tiles].
inline constexpr int piece_quads = 64;
template <int bits>
inline constexpr int block_quads = bits / 4 * piece_quads + (bits == 16 ? 0 : 4);

struct PackedWeights {
  /// Of each input, if quantized, as blas/quantized_format.hpp has them.
  Global<const float> multipliers;
  Global<const float> means;
  /// Of each line. For 16 bits, the power of two that its halves were divided by; else 1 if it is centred.
  Global<const float> factors;
  Global<const Quad> blocks;
  int groups;
  int bits;
  Index expert_bytes;  ///< From one expert's matrix to the next's.
};

/// Inputs as the matrix units take them: halves, divided by a power of two for each row so that none
/// overflows.
struct PreparedInputs {
  Global<Quad> halves;
  Global<float> scales;
  Global<float> mean_products;
};

/// activation(sum + bias), times the value if gated, plus the residual.
struct Epilogue {
  Global<const float> bias;  ///< One expert's after another's.
  Rows<const float> residual;
  Rows<float> out;
  int outputs;
  int activation;
  bool gated;
  float limit;  ///< These two are as `ClampedGate` has them.
  float sharpness;
};

/// One of a token's experts, in a list that is sorted by expert.
struct Routed {
  int token;
  int expert;
};

/// Up to 16 of that list's rows, which have one expert.
struct ExpertTile {
  int expert;
  int first_row;
  int rows;
};

inline constexpr int prepare_threads = 512;

struct PrepareArguments {
  Rows<const float> x;
  int inputs;
  PackedWeights weights;
  PreparedInputs prepared;
  Global<const Routed> routed;  ///< Null but for experts.
  bool reads_tokens;            ///< Whether `x` then has a row for each token, or for each of `routed`.
};

/// Every output is the sum, in order, of this many chains over consecutive groups. `matvec` gives each chain
/// a wave, and `gemm` runs them one after another, so their bits agree.
inline constexpr int product_chains = 8;
inline constexpr int gemm_waves = 4;

struct ProductArguments {
  PreparedInputs prepared;
  PackedWeights weights;
  Epilogue epilogue;
  Index rows;
  int panels;
  Global<const ExpertTile> tiles;  ///< Null but for experts.
};

struct EmbedArguments {
  PackedWeights table;
  Indices indices;
  Rows<float> out;
  Index rows;
  int columns;
  int first_row;  ///< As `device::Embed` has it, or -1.
};

inline constexpr int matmul_tile = 64;

/// a[rows][depth] * b[depth][columns] for each batch, in fp32. If gated, gates and values alternate in `b`.
struct MatmulArguments {
  Rows<const float> a;
  Rows<const float> b;
  Epilogue epilogue;
  Index batches;
  Index rows;
  Index depth;
  Index columns;
};

/// A row of `routes` is as `ir::route` says: the chosen experts' numbers, and then their weights.
struct ChoiceArguments {
  Rows<const float> scores;
  Rows<const float> weights;  ///< Or the factors, or neither.
  Rows<float> routes;
  int tokens;
  int experts;
  int chosen;
  int groups;
  int kept_groups;
  float epsilon;
  float scale;
  bool is_softmax;
  bool has_factors;
  bool normalize;
};

struct RoutingArguments {
  Rows<const float> routes;
  Global<int> places;  ///< [tokens][chosen], in the sorted list.
  Global<int> counts;  ///< Of each expert's routes.
  Global<Routed> routed;
  Global<ExpertTile> tiles;
  int tile_count;  ///< Those that are not needed get no rows.
  int tokens;
  int experts;
  int chosen;
};

struct MixArguments {
  Rows<const float> results;
  Rows<const float> routes;
  Global<const int> places;
  Rows<float> out;
  Index tokens;
  int columns;
  int chosen;
};

}  // namespace pestle::gpu
