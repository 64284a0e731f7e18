// Mamba 2 and the gated delta rule, a token at a time, since a scan in chunks would round otherwise. The
// columns of a head's state do not affect each other, so a block takes a strip of them, and keeps it in
// registers for all of a segment's tokens.
#pragma once

#include "gpu/kernels/recurrent_arguments.hpp"
#include "gpu/kernels/teams.hpp"

namespace pestle::gpu {

/// So many neighbouring lanes share a column, and take its quads in turn.
inline constexpr int column_lanes = block_threads / strip_columns;

/// What one head reads of a segment's tokens, and its journal of them.
class HeadInputs {
 public:
  struct Token {
    Global<const float> key;
    Global<const float> value;
    Global<const float> decay;
    Global<const float> rate;
  };

  PESTLE_DEVICE HeadInputs(const RecurrenceArguments& arguments, const Segment& segment, int head)
      : a_(arguments),
        segment_(segment),
        head_(head),
        first_key_(head / a_.sharing * a_.key_size),
        journal_(a_.view.at(a_.view.journal, segment.journal, head)) {}

  PESTLE_DEVICE Global<const float> query(int token) const {
    return a_.queries[segment_.first_token + token] + first_key_;
  }

  PESTLE_DEVICE Token operator[](int token) const {
    if (token < 0) {
      const Global<const float> key = entry(token).as<const float>();
      const Global<const float> value = key + a_.key_size;
      return {key, value, value + a_.value_size, value + (a_.value_size + 1)};
    }
    const int row = segment_.first_token + token;
    return {a_.keys[row] + first_key_, a_.values[row] + head_ * a_.value_size, a_.decays[row] + head_,
            a_.rates[row] + head_};
  }

  /// By a whole wave.
  PESTLE_DEVICE void write_to_journal(int token) const {
    const Token given = (*this)[token];
    const Global<float> key = entry(token);
    const Global<float> value = key + a_.key_size;
    for (int i = lane_index(); i < a_.key_size; i += wave_size) key[i] = given.key[i];
    for (int i = lane_index(); i < a_.value_size; i += wave_size) value[i] = given.value[i];
    if (lane_index() < 2)
      value[a_.value_size + lane_index()] = (lane_index() == 0 ? given.decay : given.rate)[0];
  }

 private:
  PESTLE_DEVICE Global<float> entry(int token) const {
    return journal_ + journal_row(segment_, token) * (a_.key_size + a_.value_size + 2);
  }

  const RecurrenceArguments& a_;
  const Segment& segment_;
  int head_;
  int first_key_;
  Global<float> journal_;
};

/// One block. Keys are padded with zeros to `capacity`, and go through LDS a tile of tokens at a time.
template <int capacity>
class StateStrip {
 public:
  PESTLE_DEVICE StateStrip(const RecurrenceArguments& arguments, const Segment& segment)
      : a_(arguments), segment_(segment), inputs_(a_, segment, block_z()) {}

  PESTLE_DEVICE void run() {
    if (segment_.state >= 0) copy_state<false>(segment_.state);
    Fetched next = fetches_ahead ? fetch(-segment_.replayed) : Fetched{};
    PESTLE_ROLLED for (int first = -segment_.replayed; first < segment_.tokens; first += tile) {
      stage(fetches_ahead ? next : fetch(first));
      barrier();
      // These loads are in flight while the tile is worked through.
      if (fetches_ahead && first + tile < segment_.tokens) next = fetch(first + tile);
      const int count = smaller(segment_.tokens - first, int{tile});
      PESTLE_ROLLED for (int slot = 0; slot < count; ++slot) advance(slot, first + slot);
      barrier();
      write_results(first);
    }
  }

 private:
  /// A larger state leaves no registers for the next tile.
  static constexpr bool fetches_ahead = capacity <= 256;
  static constexpr int tile = fetches_ahead ? 8 : 1;
  static constexpr int quads = capacity / 4 / column_lanes;
  static constexpr int loads = tile * capacity / block_threads;

  struct Scalars {
    float decay;
    float rate;
    int place_to_store;
  };

  struct Staged {
    Shared<Quad, tile * capacity / 4> keys;
    Shared<Quad, tile * capacity / 4> queries;
    Shared<float, tile * strip_columns> values;
    Shared<Scalars, tile> scalars;
    /// Each lane's part of each result. They are added after the tile, so that no token waits for that.
    Shared<float, tile * block_threads> parts;

    /// Neither the lanes of a column nor the same lane of many columns meet in a bank.
    PESTLE_DEVICE float& part(int result, int lane) {
      return parts[result * column_lanes + (lane ^ (result / 2 % column_lanes))];
    }
  };

  /// A thread's share of a tile.
  struct Fetched {
    float keys[loads];
    float queries[loads];
    float value;
    Scalars scalars;
  };

  PESTLE_DEVICE static Staged& shared() { return shared_memory<Staged>(); }
  // In the state, a thread is a lane of a column. In a tile's values and results, it is a column of a token.
  PESTLE_DEVICE static int major() { return static_cast<Word>(thread_index()) / column_lanes; }
  PESTLE_DEVICE static int minor() { return static_cast<Word>(thread_index()) % column_lanes; }
  static_assert(column_lanes == strip_columns);

  PESTLE_DEVICE Fetched fetch(int first) const {
    Fetched own{};
    PESTLE_UNROLL for (int i = 0; i < loads; ++i) {
      const Word index = i * block_threads + thread_index();
      const int token = first + static_cast<int>(index / capacity);
      const int row = static_cast<int>(index % capacity);
      if (token >= segment_.tokens || row >= a_.key_size) continue;
      own.keys[i] = inputs_[token].key[row];
      if (token >= 0) own.queries[i] = inputs_.query(token)[row];
    }
    if (const int token = first + major(); major() < tile && token < segment_.tokens) {
      const HeadInputs::Token given = inputs_[token];
      if (const int column = block_y() * strip_columns + minor(); column < a_.value_size)
        own.value = given.value[column];
      own.scalars = {given.decay[0], given.rate[0], a_.view.place_to_store(segment_, token)};
    }
    return own;
  }

  PESTLE_DEVICE static void stage(const Fetched& own) {
    PESTLE_UNROLL for (int i = 0; i < loads; ++i) {
      const Word index = i * block_threads + thread_index();
      shared().keys[index / 4].number[index % 4] = own.keys[i];
      shared().queries[index / 4].number[index % 4] = own.queries[i];
    }
    if (major() >= tile) return;
    shared().values[thread_index()] = own.value;
    if (minor() == 0) shared().scalars[major()] = own.scalars;
  }

  /// Calls `action(cell, factor)` for the thread's cells, with their rows of a token's key or query.
  template <class Vectors, class Action>
  PESTLE_DEVICE void for_each_cell(Vectors& vectors, int slot, const Action& action) {
    PESTLE_UNROLL for (int quad = 0; quad < quads; ++quad) {
      const Quad factors = in_registers(vectors[(slot * quads + quad) * column_lanes + minor()]);
      PESTLE_UNROLL for (int i = 0; i < 4; ++i) action(cells_[4 * quad + i], factors.number[i]);
    }
  }

  template <class Vectors>
  PESTLE_DEVICE float own_product(Vectors& vectors, int slot) {
    float sum = 0;
    for_each_cell(vectors, slot, [&](float cell, float factor) { sum = fma(cell, factor, sum); });
    return sum;
  }

  PESTLE_DEVICE void advance(int slot, int token) {
    const Scalars given = shared().scalars[slot];
    const int result = slot * strip_columns + major();
    float change = shared().values[result];
    if (a_.corrects)
      change =
          fma(-given.decay, combine_lanes<column_lanes>(own_product(shared().keys, slot), Sum()), change);
    change *= given.rate;
    for_each_cell(shared().keys, slot,
                  [&](float& cell, float key) { cell = fma(given.decay, cell, key * change); });
    shared().part(result, minor()) = own_product(shared().queries, slot);
    if ((segment_.first_position + token + 1) % page_keys == 0) {
      PESTLE_UNROLL for (float& cell : cells_) cell = magnitude(cell) < least_cell ? 0 : cell;
    }
    if (given.place_to_store >= 0) copy_state<true>(given.place_to_store);
  }

  PESTLE_DEVICE void write_results(int first) const {
    const int token = first + major();
    const int column = block_y() * strip_columns + minor();
    if (major() >= tile || token < 0 || token >= segment_.tokens || column >= a_.value_size) return;
    float sum = 0;
    PESTLE_UNROLL for (int lane = 0; lane < column_lanes; ++lane) sum += shared().part(thread_index(), lane);
    a_.out[segment_.first_token + token][block_z() * a_.value_size + column] = sum;
  }

  /// A thread stores just the cells that it loads, so the state can be stored where it came from.
  template <bool stores>
  PESTLE_DEVICE void copy_state(int place) {
    const Global<float> own = a_.view.at(a_.view.state, place, block_z()) +
                              ((block_y() * strip_columns + major()) * a_.key_size + 4 * minor());
    const int rows = a_.key_size - 4 * minor();
    PESTLE_UNROLL for (int quad = 0; quad < quads; ++quad) {
      const int first = 4 * column_lanes * quad;
      float* const cells = &cells_[4 * quad];
      if (first >= rows) continue;
      if (a_.key_size % 4 != 0) {
        PESTLE_UNROLL for (int i = 0; i < 4; ++i) {
          if (first + i < rows) stores ? own[first + i] = cells[i] : cells[i] = own[first + i];
        }
      } else if constexpr (stores) {
        (own + first).as<Quad>()[0] = {
            {to_bits(cells[0]), to_bits(cells[1]), to_bits(cells[2]), to_bits(cells[3])}};
      } else {
        const Quad loaded = in_registers((own + first).as<Quad>()[0]);
        PESTLE_UNROLL for (int i = 0; i < 4; ++i) cells[i] = loaded.number[i];
      }
    }
  }

  const RecurrenceArguments& a_;
  const Segment& segment_;
  HeadInputs inputs_;
  float cells_[4 * quads] = {};
};

template <int capacity>
PESTLE_DEVICE void recur(const RecurrenceArguments& a) {
  const Segment segment = a.view.segments[block_x()];
  StateStrip<capacity>(a, segment).run();
}

PESTLE_KERNEL(recur_128, block_threads, RecurrenceArguments) { recur<128>(a); }
PESTLE_KERNEL(recur_256, block_threads, RecurrenceArguments) { recur<256>(a); }
PESTLE_KERNEL(recur_1024, block_threads, RecurrenceArguments) { recur<1024>(a); }

/// A launch of its own, because the rows that it overwrites may be ones that every strip of the head replays.
PESTLE_KERNEL(write_journals, block_threads, RecurrenceArguments) {
  const Segment segment = a.view.segments[block_x()];
  const HeadInputs inputs(a, segment, block_y());
  for (int token = first_journaled(segment) + wave_index(); token < segment.tokens;
       token += block_threads / wave_size)
    inputs.write_to_journal(token);
}

}  // namespace pestle::gpu
