// The work that a back end can be asked to do. A kernel holds offsets and never addresses, so a plan is plain
// data.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "base/weight_format.hpp"
#include "blas/activation.hpp"
#include "ir/layout.hpp"
#include "ir/node.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/causal_convolution.hpp"
#include "ir/ops/exchange.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/recurrence.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/region.hpp"
#include "ir/ops/rope.hpp"
#include "ir/ops/route.hpp"
#include "ir/shift.hpp"

namespace pestle::device {

/// The buffers that a plan is loaded with, and last the caller's arrays, which each run may change.
enum class Space : std::uint8_t { weights, constants, inputs, arena, cache, array };
inline constexpr std::size_t space_count = 5;

/// A matrix of 32-bit values in one of the buffers.
struct Operand {
  Space space = Space::arena;
  std::int64_t offset = 0;  ///< In bytes.
  std::int64_t stride = 0;  ///< Values from one row to the next; 0 repeats one row.
  std::int64_t columns = 0;
  int array = 0;  ///< Which, in that space.

  auto start() const { return std::tuple(space, array, offset); }
};

/// Outputs x inputs, in whatever layout the back end packs. A gated matrix has twice `outputs` rows.
struct MatrixFormat {
  DType type = DType::f32;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  bool gated = false;
  WeightFormat coding;
  /// A quantized copy that comes with bounds on its errors.
  bool screen = false;
  /// If this is quantized, it is a scan: a copy of the matrix in this format, which is rounded again.
  WeightFormat narrowed_from;

  bool is_copy() const { return screen || narrowed_from.quantized(); }
  bool is_rounded() const { return coding.quantized() && !is_copy(); }
  auto operator<=>(const MatrixFormat&) const = default;
};

struct WeightMatrix {
  MatrixFormat format;
  std::int64_t offset = 0;
};

/// A page holds the keys and values of this many consecutive tokens of one sequence.
inline constexpr int page_tokens = 64;
/// A recurrent state can be this many tokens behind its sequence.
inline constexpr int journal_tokens = 16;

/// How keys and values are stored.
enum class CacheType : std::uint8_t { f32, f16, q8 };

/// One layer's part of every page. Layers form groups, and a page keeps each group in a frame of its own, so
/// that those with a window can be given up early.
struct LayerCache {
  CacheType type = CacheType::f32;
  std::int64_t heads = 0;
  std::int64_t head_size = 0;
  std::int64_t offset = 0;       ///< From the start of a frame.
  std::int64_t frame_bytes = 0;  ///< From one frame to the next.
  std::int64_t group = 0;
};

/// The consecutive tokens that one sequence has in a step.
struct Segment {
  std::int32_t first_token = 0;
  std::int32_t tokens = 0;
  std::int32_t first_position = 0;
  /// Where the sequence starts in the step's page table, which has its pages' frames for one group after
  /// another.
  std::int32_t first_page = 0;
  // For recurrent layers. All but `replayed` are places in the page table, or -1 for none.
  std::int32_t state = -1;  ///< The frames of the state to start from. With none, it is zero.
  /// The frames of a ring with the inputs of the latest tokens, by position. The segment's own go there last.
  std::int32_t journal = -1;
  /// How many tokens before the first the state has yet to read, from the journal.
  std::int32_t replayed = 0;
  std::int32_t stores = -1;  ///< A place for each token: that of the frames to store the state in after it.
  /// An encoder-decoder's source, whose pages come just before `first_page`.
  std::int32_t source_tokens = 0;
};

/// Where the step's sequences are described, in the inputs buffer.
struct Paging {
  Operand segments;
  Operand page_table;
};

/// Equal blocks in a list of frames, as many in each frame as fit whole.
struct Blocks {
  std::int64_t first = 0;  ///< How many such blocks would fit before them.
  std::int64_t bytes = 0;
  std::int64_t per_frame = 1;
};

/// One operation's part of every recurrent state, and of every journal.
struct LayerState {
  Blocks state;
  Blocks journal;
  std::int64_t frame_bytes = 0;
  Paging paging;
};

/// In both, a negative index counts from the end, and one that is out of range is an error.
struct Embed {
  WeightMatrix table;
  Operand indices;
  /// Set if it is part of a table, from this row on. An index outside it then gives zeros.
  std::optional<std::int64_t> first_row;
};

struct Gather {
  Operand table;
  Operand indices;
  ir::Rows table_rows;
};

struct Linear {
  Operand x;
  WeightMatrix weight;
  std::optional<Operand> bias;
  Activation activation = Activation::none;
  std::optional<Operand> residual;
  /// A copy of the weight by which the step's `best` outputs can be found without computing the others.
  std::optional<WeightMatrix> screen;
  /// A narrower copy, which gives all the outputs but each row's largest. See `blas::scan_and_refine`.
  std::optional<WeightMatrix> scan;

  /// The matrix that a step reads whole.
  const WeightMatrix& streamed(bool is_screened = true) const {
    if (scan) return *scan;
    return screen && is_screened ? *screen : weight;
  }
};

/// A matrix for each head of `x`, which takes the head's first columns.
struct HeadLinear {
  Operand x;
  std::vector<WeightMatrix> weights;
  bool keeps_rest = false;  ///< Whether the head's other columns follow its outputs.
};

struct Region {
  std::vector<Operand> inputs;
  ir::Region steps;
  std::map<int, ir::Shift> shifts;  ///< Of the inputs that are read at an offset.
};

/// Here and in `Reduce`, neither `x` nor the result has gaps between its rows.
struct Rearrange {
  Operand x;
  ir::Layout layout;
};

struct Reduce {
  Operand x;
  ir::Reduction reduction;
};

struct Join {
  std::vector<Operand> parts;
};

/// Products of two computed matrices. Those of each batch lie below those of the one before.
struct Matmul {
  Operand a;
  Operand b;
  std::int64_t batches = 1;
};

struct Rope {
  Operand x;
  Operand cosines;
  Operand sines;
  ir::RopeOptions options;
};

struct ScaleHeads {
  Operand x;
  Operand factors;
};

/// Stores the step's keys and values, then attends to the cache, so a token sees its own rounded like all
/// others.
struct Attention {
  Operand queries;
  Operand keys;
  Operand values;
  float scale = 1;
  LayerCache cache;
  Paging paging;
  std::int64_t window = 0;  ///< If not 0, pages that are wholly behind it are not read.
  std::optional<Operand> sinks;
  std::optional<Operand> position_bias;
  std::optional<Operand> lookaheads;  ///< For each token, how many later ones of the step it sees too.
  /// On the CPU alone: if set, there are queries only for these tokens, and nothing is stored.
  std::optional<Operand> query_tokens;

  /// An encoder only stores, for its decoder.
  bool has_queries() const { return queries.columns > 0; }
  /// The decoder then stores nothing, and attends to the whole of each segment's source.
  bool reads_source() const { return keys.columns == 0 && !query_tokens; }
};

/// Each segment is a whole sequence, so no cache is involved.
struct FullAttention {
  Operand queries;
  Operand keys;
  Operand values;
  float scale = 1;
  std::int64_t head_size = 0;
  Operand segments;
  bool causal = false;
  std::int64_t window = 0;  ///< If not 0, a token sees only those that are less than this far from it.
  std::optional<Operand> sinks;
  std::optional<Operand> position_bias;
  /// If not 0, the model is quantized, so its products here may be of bytes too. No sequence is longer.
  std::int64_t max_rounded_tokens = 0;
};

struct CausalConvolution {
  Operand x;
  Operand weights;
  std::optional<Operand> bias;
  std::int64_t taps = 0;
  Activation activation = Activation::none;
  LayerState state;
};

struct Recurrence {
  Operand queries;
  Operand keys;
  Operand values;
  Operand decays;
  Operand rates;
  std::int64_t key_size = 0;
  bool corrects = false;
  LayerState state;
};

/// One row for each segment, from its tokens at its start and after, with the modes side by side.
struct Pool {
  Operand x;
  Operand starts;
  Operand segments;
  std::vector<ir::Pooling> modes;
};

struct Route {
  Operand scores;
  std::optional<Operand> weights;
  ir::Routing routing;
};

/// Reads the weights of only those experts that a token is routed to.
struct Experts {
  Operand x;
  Operand routes;
  std::int64_t chosen = 0;
  Activation activation = Activation::none;
  std::vector<WeightMatrix> up;  ///< Gated.
  std::vector<WeightMatrix> down;
  std::int64_t max_rows = 0;
  ClampedGate clamp;
  /// Each has a row for every expert.
  std::optional<Operand> up_biases;
  std::optional<Operand> down_biases;
};

/// Through what `Device::connect` was given. Neither `x` nor the result has gaps between its rows.
struct Exchange {
  ir::Exchange::Kind kind = ir::Exchange::Kind::sum;
  int peer = 0;
  Operand x;  ///< For a `receive`, its result.
};

using Operation = std::variant<Embed, Gather, Linear, HeadLinear, Region, Rope, ScaleHeads, Attention,
                               FullAttention, CausalConvolution, Recurrence, Pool, Route, Experts, Rearrange,
                               Reduce, Join, Matmul, Exchange>;

struct Kernel {
  Operation operation;
  ir::Rows rows;
  Operand out;
  std::string_view name;  ///< Of its operation, for profilers.
};

/// The counts that stay symbolic until a step runs.
struct StepSize {
  std::int64_t tokens = 0;
  std::int64_t outputs = 0;
  std::int64_t segments = 0;
  /// If not 0, a result that is below this many others in its row may be left as minus infinity.
  std::int64_t best = 0;

  std::int64_t count(const ir::Rows& rows) const {
    if (rows == ir::token_rows) return tokens;
    return rows == ir::output_rows ? outputs : rows.count;
  }
};

}  // namespace pestle::device
