// Every token takes the same steps however many come with it, since a scan in chunks would round otherwise.
// Lanes run over the state's columns, and a strip of those stays in L1 for all of a segment's tokens.
#include <cstring>

#include "blas/simd/vec.hpp"
#include "cpu/recurrent_kernels.hpp"

namespace pestle::cpu {
namespace {

using simd::lanes;
using simd::Vec;

constexpr int panel = ir::state_panel;
/// Each has two chains of FMAs, so these are enough to hide their latency.
constexpr int strip_vectors = 4;
static_assert(strip_vectors * lanes <= widest_state_strip && strip_vectors * lanes % panel == 0);

struct Token {
  const float* query;
  const float* key;
  const float* value;
  float decay;
  float rate;
};

/// A row of the journal is a token's key, value, decay and rate.
class Tokens {
 public:
  explicit Tokens(const RecurrenceWork& work)
      : work_(work), journal_{work.state.journal(), work.key_size + work.value_size + 2} {}

  Token operator[](std::int64_t token) const {
    if (token >= 0) {
      return {work_.queries[token], work_.keys[token], work_.values[token], *work_.decays[token],
              *work_.rates[token]};
    }
    const float* key = journal_[work_.state.journal_row(token)];
    const float* value = key + work_.key_size;
    return {key, key, value, value[work_.value_size], value[work_.value_size + 1]};
  }

  void write_to_journal(std::int64_t token) const {
    float* key = journal_[work_.state.journal_row(token)];
    float* value = key + work_.key_size;
    std::memcpy(key, work_.keys[token], work_.key_size * sizeof(float));
    std::memcpy(value, work_.values[token], work_.value_size * sizeof(float));
    value[work_.value_size] = *work_.decays[token];
    value[work_.value_size + 1] = *work_.rates[token];
  }

 private:
  const RecurrenceWork& work_;
  SegmentRows journal_;
};

/// The columns of a head's state from `first` on, which starts a panel.
template <int vectors, bool corrects>
class Strip {
 public:
  Strip(const RecurrenceWork& work, std::int64_t first)
      : work_(work), first_(first), rows_(work.key_size), offset_(first * rows_) {}

  void run(float* scratch) {
    const StateBlock& block = work_.state;
    const Tokens tokens(work_);
    const float* state = block.start();
    if (state == nullptr) std::memset(scratch, 0, floats() * sizeof(float));
    state = state == nullptr ? scratch : state + offset_;
    const std::int64_t end = block.segment.tokens;
    Token now = tokens[-block.segment.replayed];
    recall(state, now.key);
    for (std::int64_t token = -block.segment.replayed; token < end; ++token) {
      const Token next = token + 1 < end ? tokens[token + 1] : now;
      if (token >= 0 && token + 2 < end) prefetch(token + 2);
      float* const stored = block.store_after(token);
      float* const updated = stored != nullptr ? stored + offset_ : scratch;
      update(state, updated, now, next.key, token < 0 ? nullptr : work_.out[token]);
      if ((block.segment.first_position + token + 1) % device::page_tokens == 0) {
        flush(updated);
        recall(updated, next.key);
      }
      state = updated;
      now = next;
    }
  }

 private:
  std::int64_t floats() const { return (vectors * lanes + panel - 1) / panel * panel * rows_; }
  static std::int64_t place(std::int64_t rows, std::int64_t row, int vector) {
    return (vector * lanes / panel * rows + row) * panel + vector * lanes % panel;
  }
  std::int64_t columns_from(int vector) const { return work_.value_size - first_ - vector * lanes; }

  /// Tokens' rows lie far apart, where the hardware does not follow them.
  void prefetch(std::int64_t token) const {
    for (std::int64_t at = 0; at < rows_; at += panel) {
      __builtin_prefetch(work_.queries[token] + at);
      __builtin_prefetch(work_.keys[token] + at);
    }
    for (int at = 0; at < vectors * lanes; at += panel) {
      __builtin_prefetch(work_.values[token] + first_ + at);
      __builtin_prefetch(work_.out[token] + first_ + at, 1);
    }
    __builtin_prefetch(work_.decays[token]);
    __builtin_prefetch(work_.rates[token]);
  }

  /// What the state holds for a key.
  void recall(const float* state, const float* key) {
    if constexpr (!corrects) return;
    Vec sums[vectors] = {};
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (int i = 0; i < vectors; ++i)
        sums[i] = simd::fma(simd::load(state + place(rows_, row, i)), simd::broadcast(key[row]), sums[i]);
    }
    for (int i = 0; i < vectors; ++i) recalled_[i] = sums[i];
  }

  /// One pass writes the token, reads its result, and recalls for the next token.
  void update(const float* from, float* to, const Token& token, const float* next_key, float* out) {
    const Vec decay = simd::broadcast(token.decay);
    Vec changes[vectors];
    for (int i = 0; i < vectors; ++i) {
      const Vec value = simd::load_first(token.value + first_ + i * lanes, columns_from(i));
      changes[i] = token.rate * (corrects ? simd::fma(-decay, recalled_[i], value) : value);
    }
    Vec results[vectors] = {};
    Vec sums[vectors] = {};
    // Copies, which the stores below cannot be taken to change.
    const float* const keys = token.key;
    const float* const queries = token.query;
    const std::int64_t rows = rows_;
    for (std::int64_t row = 0; row < rows; ++row) {
      const Vec key = simd::broadcast(keys[row]);
      const Vec query = simd::broadcast(queries[row]);
      const Vec following = simd::broadcast(next_key[row]);
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) {
        // The decayed state is never rounded by itself, so it cannot underflow.
        const Vec cell = simd::fma(decay, simd::load(from + place(rows, row, i)), key * changes[i]);
        simd::store(to + place(rows, row, i), cell);
        results[i] = simd::fma(cell, query, results[i]);
        if constexpr (corrects) sums[i] = simd::fma(cell, following, sums[i]);
      }
    }
    for (int i = 0; i < vectors; ++i) {
      recalled_[i] = sums[i];
      if (out != nullptr) simd::store_first(out + first_ + i * lanes, results[i], columns_from(i));
    }
  }

  /// What only decays would otherwise stay subnormal for ever, which many processors take long over.
  void flush(float* state) const {
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (int i = 0; i < vectors; ++i) {
        const Vec cell = simd::load(state + place(rows_, row, i));
        simd::store(state + place(rows_, row, i), simd::abs(cell) < ir::least_state_value ? Vec{} : cell);
      }
    }
  }

  const RecurrenceWork& work_;
  std::int64_t first_;
  std::int64_t rows_;
  std::int64_t offset_;
  Vec recalled_[vectors] = {};
};

template <bool corrects>
void run_strips(const RecurrenceWork& work, float* scratch) {
  std::int64_t first = 0;
  for (; first + strip_vectors * lanes <= work.value_size; first += strip_vectors * lanes)
    Strip<strip_vectors, corrects>(work, first).run(scratch);
  // One vector alone would wait for its own FMAs, and some models' heads have only two.
  if constexpr (lanes == panel) {
    for (; first + panel < work.value_size; first += 2 * panel) Strip<2, corrects>(work, first).run(scratch);
  }
  for (; first < work.value_size; first += panel) Strip<panel / lanes, corrects>(work, first).run(scratch);
}

}  // namespace

template <Isa isa>
void recur_head(const RecurrenceWork& work, float* scratch) {
  (work.corrects ? run_strips<true> : run_strips<false>)(work, scratch);
  for (std::int64_t token = work.state.first_journaled(); token < work.state.segment.tokens; ++token)
    Tokens(work).write_to_journal(token);
}

template void recur_head<simd::isa>(const RecurrenceWork&, float*);

}  // namespace pestle::cpu
