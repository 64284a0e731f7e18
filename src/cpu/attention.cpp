// Shares attention among threads. A sequence with many rows is shared out by rows. One with few, as in
// decoding, is also split by softmax blocks, whose parts a second job merges in order.
#include "cpu/attention.hpp"

#include <algorithm>
#include <span>

#include "cpu/attention_kernels.hpp"

namespace pestle::cpu {
namespace {

using device::page_tokens;
using device::Segment;

/// A sequence is split by blocks if it has no more rows than this for each thread, over all heads.
constexpr std::int64_t split_rows_per_thread = 64;
/// Room for the parts of split sequences. A longer context takes several rounds.
constexpr std::int64_t parts_per_thread = 16 * split_rows_per_thread;
/// Tasks get fewer rows until there are this many.
constexpr std::int64_t tasks_per_thread = 4;
/// So few are merged in less time than it takes to share a job.
constexpr std::int64_t parts_for_one_thread = 128;
constexpr int pieces_per_round = 64;

HeadLayout head_layout_of(const device::Attention& attention) {
  return {attention.cache.type, attention.cache.head_size};
}

/// What one round does of one sequence.
struct Piece {
  Segment segment;
  std::int64_t pages;  ///< Of the whole sequence.
  bool stores;
  std::int64_t rows;  ///< Of each head.
  std::int64_t task_rows;
  std::int64_t row_runs;
  std::int64_t opening_block;  ///< The first that any of its tokens sees.
  std::int64_t first_block;
  std::int64_t end_block;
  /// [slot][head][row], or null if the sequence is not split. Slot 0 holds the parts so far.
  float* parts;

  std::int64_t end_position() const { return segment.first_position + segment.tokens; }
  std::int64_t block_tasks() const { return parts == nullptr ? 1 : end_block - first_block; }
  std::int64_t slot_of(std::int64_t block) const {
    if (block == opening_block) return 0;
    return block - first_block + (first_block == opening_block ? 0 : 1);
  }
  /// With one run of rows, the task that reads a block is the only one, and can store its new tokens itself.
  bool stores_first() const { return stores && row_runs != 1; }
  /// A page's heads lie side by side, so this order makes longer streams of memory.
  bool takes_heads_first() const { return row_runs == 1; }

  /// The new tokens among those from `begin` to `end`.
  Range new_positions(std::int64_t begin, std::int64_t end) const {
    return {std::max<std::int64_t>(begin, segment.first_position), std::min(end, end_position())};
  }
};

/// Collects pieces until there is no room for more, then runs them together.
template <Isa isa>
class Rounds {
 public:
  Rounds(const device::Attention& attention, const device::Operand& out, const Context& context)
      : attention_(attention),
        out_(out),
        context_(context),
        layout_(head_layout_of(attention)),
        heads_(attention.cache.heads),
        group_(attention.queries.columns / (heads_ * layout_.head_size)),
        threads_(context.pool.size()) {}

  void run(std::span<const Segment> segments) {
    if (attention_.query_tokens) {
      add_chosen(segments, {context_.row<std::int32_t>(*attention_.query_tokens),
                            static_cast<std::size_t>(context_.size.outputs)});
    } else if (attention_.reads_source()) {
      for (const Segment& segment : segments) add_source(segment);
    } else {
      for (const Segment& segment : segments) add(segment, segment);
    }
    run_round();
  }

 private:
  using Kernels = AttentionKernels<isa>;

  // The threads' scratch is taken as one: first each thread's own, then the parts.
  float* scratch_of(std::int64_t thread) const {
    return context_.scratch_of(0) + thread * kernel_scratch_floats(layout_);
  }

  float* part_of(const Piece& piece, std::int64_t block, std::int64_t head, std::int64_t row) const {
    return piece.parts + ((piece.slot_of(block) * heads_ + head) * piece.rows + row) * part_floats(layout_);
  }

  /// Each run of consecutive tokens becomes a segment of its own, among the rows of the queries.
  void add_chosen(std::span<const Segment> segments, std::span<const std::int32_t> tokens) {
    for (std::int32_t row = 0; row < std::ssize(tokens);) {
      const Segment& whole =
          *std::prev(std::ranges::upper_bound(segments, tokens[row], {}, &Segment::first_token));
      const std::int32_t skipped = tokens[row] - whole.first_token;
      Segment run{row, 1, whole.first_position + skipped, whole.first_page};
      for (++row; row < std::ssize(tokens) && tokens[row] == tokens[row - 1] + 1 &&
                  skipped + run.tokens < whole.tokens;
           ++row)
        ++run.tokens;
      add(run, whole);
    }
  }

  /// The rows are taken for the source's last tokens, but none has a later one hidden.
  void add_source(Segment segment) {
    segment.first_position = segment.source_tokens - segment.tokens;
    segment.first_page -= static_cast<std::int32_t>(ceil_div(segment.source_tokens, page_tokens));
    add(segment, segment);
  }

  void add(const Segment& segment, const Segment& whole) {
    Piece piece{.segment = segment,
                .pages = ceil_div(whole.first_position + whole.tokens, page_tokens),
                .stores = attention_.keys.columns > 0,
                .rows = segment.tokens * group_};
    if (!attention_.has_queries()) {
      if (count_ == pieces_per_round) run_round();
      pieces_[count_++] = piece;
      return;
    }
    piece.first_block = piece.opening_block = work_of(piece, 0).first_block_of(0);
    const std::int64_t end_block = ceil_div(piece.end_position(), softmax_block);
    const std::int64_t blocks = end_block - piece.opening_block;
    const std::int64_t all_rows = heads_ * piece.rows;
    const bool split = threads_ > 1 && blocks > 1 && all_rows <= split_rows_per_thread * threads_;
    const std::int64_t even_rows = ceil_div(all_rows * (split ? blocks : 1), tasks_per_thread * threads_);
    piece.task_rows = std::min<std::int64_t>(round_up(even_rows, query_tile), max_query_rows);
    piece.row_runs = ceil_div(piece.rows, piece.task_rows);

    const std::int64_t room = parts_per_thread * threads_;
    const std::int64_t round_blocks = split ? room / all_rows - 1 : blocks;
    for (; piece.first_block < end_block; piece.first_block = piece.end_block) {
      piece.end_block = std::min(piece.first_block + round_blocks, end_block);
      const std::int64_t parts = split ? piece.slot_of(piece.end_block) * all_rows : 0;
      // A sequence of several rounds opens each, so that its parts so far stay in their place.
      if (blocks > round_blocks || parts_used_ + parts > room || count_ == pieces_per_round) run_round();
      if (split) piece.parts = scratch_of(threads_) + parts_used_ * part_floats(layout_);
      parts_used_ += parts;
      pieces_[count_++] = piece;
    }
  }

  void run_round() {
    run_job(&store_tasks, &Rounds::store);
    run_job([](const Piece& piece) { return piece.row_runs * piece.block_tasks(); }, &Rounds::attend);
    run_job([](const Piece& piece) { return piece.parts == nullptr ? 0 : piece.rows; }, &Rounds::merge,
            parts_used_ > parts_for_one_thread);
    count_ = 0;
    parts_used_ = 0;
  }

  /// Calls `action` for `tasks_per_head(piece)` tasks of each head of each piece.
  template <class Count, class Action>
  void run_job(const Count& tasks_per_head, Action action, bool shared = true) const {
    std::int64_t starts[pieces_per_round + 1];
    starts[0] = 0;
    for (int i = 0; i < count_; ++i) starts[i + 1] = starts[i] + heads_ * tasks_per_head(pieces_[i]);
    if (starts[count_] == 0) return;
    const auto run_task = [&](std::int64_t task, int thread) {
      const std::int64_t i = std::upper_bound(starts, starts + count_, task) - starts - 1;
      const std::int64_t per_head = tasks_per_head(pieces_[i]);
      task -= starts[i];
      const bool heads_first = pieces_[i].takes_heads_first();
      (this->*action)(pieces_[i], heads_first ? task % heads_ : task / per_head,
                      heads_first ? task / heads_ : task % per_head, scratch_of(thread));
    };
    if (shared) return context_.pool.run(starts[count_], run_task);
    for (std::int64_t task = 0; task < starts[count_]; ++task) run_task(task, 0);
  }

  HeadWork work_of(const Piece& piece, std::int64_t head) const {
    const Segment& segment = piece.segment;
    const std::int64_t first_page = segment.first_page + attention_.cache.group * piece.pages;
    const auto columns = [&](const device::Operand& operand, std::int64_t first_head) {
      return TokenRows{context_.row(operand, segment.first_token) + first_head * layout_.head_size,
                       operand.stride};
    };
    return {
        .cache = {layout_,
                  context_.buffer(device::Space::cache) + attention_.cache.offset + head * layout_.bytes(),
                  attention_.cache.frame_bytes,
                  context_.row<std::int32_t>(attention_.paging.page_table, first_page)},
        .queries = columns(attention_.queries, head * group_),
        .keys = columns(attention_.keys, head),
        .values = columns(attention_.values, head),
        .out = columns(out_, head * group_),
        .first_position = segment.first_position,
        .group = group_,
        .scale = attention_.scale,
        .next_head = piece.takes_heads_first() ? (head + 1) % heads_ - head : 0,
        .window = attention_.window,
        .sinks = attention_.sinks ? context_.row(*attention_.sinks) + head * group_ : nullptr,
        .bias = context_.bias(attention_.position_bias, head * group_),
        .source_tokens = attention_.reads_source() ? segment.source_tokens : 0,
        .lookaheads = attention_.lookaheads
                          ? context_.row<std::int32_t>(*attention_.lookaheads, segment.first_token)
                          : nullptr};
  }

  /// A page a task, so that threads write no cache line in common.
  static std::int64_t store_tasks(const Piece& piece) {
    if (!piece.stores_first() || piece.first_block > piece.opening_block) return 0;
    return ceil_div(piece.end_position(), page_tokens) - piece.segment.first_position / page_tokens;
  }

  void store(const Piece& piece, std::int64_t head, std::int64_t task, float* scratch) const {
    const std::int64_t start = (piece.segment.first_position / page_tokens + task) * page_tokens;
    Kernels::store(work_of(piece, head), piece.new_positions(start, start + page_tokens), scratch);
  }

  void attend(const Piece& piece, std::int64_t head, std::int64_t task, float* scratch) const {
    const HeadWork work = work_of(piece, head);
    // The last rows see the most tokens; starting with them leaves short tasks for evening out the threads.
    const std::int64_t end = piece.rows - task / piece.block_tasks() * piece.task_rows;
    const Range rows{std::max<std::int64_t>(0, end - piece.task_rows), end};
    const std::int64_t block = piece.first_block + task % piece.block_tasks();
    if (piece.stores && !piece.stores_first()) {
      const std::int64_t end_block = piece.parts == nullptr ? piece.end_block : block + 1;
      Kernels::store(work, piece.new_positions(block * softmax_block, end_block * softmax_block), scratch);
    }
    if (piece.parts == nullptr) return Kernels::attend(work, rows, scratch);
    Kernels::attend_block(work, rows, block, part_of(piece, block, head, rows.begin), scratch);
  }

  void merge(const Piece& piece, std::int64_t head, std::int64_t row, float* /*scratch*/) const {
    const HeadWork work = work_of(piece, head);
    float* so_far = part_of(piece, piece.opening_block, head, row);
    const std::int64_t end = std::min(piece.end_block, ceil_div(work.tokens_seen_by(row), softmax_block));
    const std::int64_t first = work.first_block_of(row);
    for (std::int64_t block = std::max(first, piece.first_block); block < end; ++block) {
      const float* part = part_of(piece, block, head, row);
      if (block > first) {
        Kernels::merge(layout_, so_far, part);
      } else if (part != so_far) {
        std::copy_n(part, part_floats(layout_), so_far);
      }
    }
    if (piece.end_block * softmax_block >= piece.end_position()) Kernels::finish(work, row, so_far);
  }

  const device::Attention& attention_;
  const device::Operand& out_;
  const Context& context_;
  HeadLayout layout_;
  std::int64_t heads_;
  std::int64_t group_;
  std::int64_t threads_;
  std::int64_t parts_used_ = 0;
  int count_ = 0;
  Piece pieces_[pieces_per_round];
};

}  // namespace

std::int64_t scratch_bytes(const device::Attention& attention) {
  const HeadLayout layout = head_layout_of(attention);
  return (kernel_scratch_floats(layout) + parts_per_thread * part_floats(layout)) * sizeof(float);
}

void run(const device::Attention& attention, const device::Operand& out, const Context& context) {
  const std::span<const Segment> segments(context.row<Segment>(attention.paging.segments),
                                          context.size.segments);
  with_isa(context.isa, [&]<Isa isa> { Rounds<isa>(attention, out, context).run(segments); });
}

}  // namespace pestle::cpu
