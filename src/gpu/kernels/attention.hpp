// Flash attention over pages, for prompts and for decoding alike. Scores are kept in base 2.
#pragma once

#include "gpu/kernels/cache.hpp"
#include "gpu/kernels/tiles.hpp"

namespace pestle::gpu {

inline constexpr int attention_threads = attention_waves * wave_size;
/// How much of each key is in LDS at once: a tile's depth.
inline constexpr int key_columns = 64;
/// Below every real score, but finite, so that a difference of two is never NaN.
inline constexpr float no_score = -1e30F;

/// Each line has a spare quad, which puts neighbouring lines in different banks.
struct AttentionShared {
  Shared<Quad, page_keys*(key_columns / 8 + 1)> keys;
  Shared<Quad, value_columns*(page_keys / 8 + 1)> values;  ///< Transposed: a line is a column.
  Shared<Quad, attention_rows*(page_keys / 8 + 1)> weights;

  PESTLE_DEVICE Quad& key(int token, int index) { return keys[token * (key_columns / 8 + 1) + index]; }
  PESTLE_DEVICE Quad& value(int column, int index) { return values[column * (page_keys / 8 + 1) + index]; }
  PESTLE_DEVICE Quad& weight(int row, int index) { return weights[row * (page_keys / 8 + 1) + index]; }
};

/// A softmax so far: its largest score, and the sum of 2^(score - largest).
struct Softmax {
  float largest = no_score;
  float total = 0;
};

/// What two softmaxes' sums are multiplied by as they merge. Merging an empty one changes no bit.
struct Merge {
  float earlier;
  float later;

  PESTLE_DEVICE float operator()(float first, float second) const {
    return fma(first, earlier, second * later);
  }
};

PESTLE_DEVICE Merge merge_into(Softmax& all, const Softmax& chain) {
  const float largest = larger(all.largest, chain.largest);
  const Merge merge{quick_exp2(all.largest - largest), quick_exp2(chain.largest - largest)};
  all = {largest, merge(all.total, chain.total)};
  return merge;
}

/// What a head's weighted values are multiplied by in the end. An infinite sink leaves them nothing.
PESTLE_DEVICE float last_factor(const AttentionArguments& a, const Softmax& all, Index head) {
  return 1 / (a.sinks ? all.total + quick_exp2(fma(a.sinks[head], log2_e, -all.largest)) : all.total);
}

PESTLE_DEVICE Global<float> partial_of(const AttentionArguments& a, Index token_head, int chain) {
  return a.partials + (token_head * attention_chains + chain) * (a.size + 2);
}

/// A lane's part of 16 rows' softmaxes and weighted values.
struct Attended {
  Softmax softmax[Tile::rows];
  Sums values[value_columns / tile_size] = {};
};

/// One block: up to 64 rows of one sequence and one KV head, and `value_columns` of their results.
template <CacheNumber type, bool is_biased = false>
class AttentionBlock {
 public:
  PESTLE_DEVICE explicit AttentionBlock(const AttentionArguments& arguments)
      : a_(arguments), sharing_(a_.heads / a_.kv_heads) {
    // Each sequence starts a new block. Leaving one spare for each lets a block find its own by bisection.
    const auto first_block = [&](int i) {
      return a_.segments[i].first_token * sharing_ / attention_rows + i;
    };
    const int index = find_segment(a_.segment_count, block_x(), first_block);
    segment_ = a_.segments[index];
    first_row_ = (block_x() - first_block(index)) * attention_rows;
    rows_ = smaller(segment_.tokens * sharing_ - first_row_, int{attention_rows});
    kv_head_ = block_y() % a_.kv_heads;
    first_column_ = block_y() / a_.kv_heads * value_columns;
    const int last_query = position_of(rows_ - 1);
    last_key_ = a_.causal ? last_query : smaller(segment_.tokens - 1, last_query + a_.window - 1);
    if (looks_ahead() && rows_ > 0) last_key_ += a_.lookaheads[token_of(rows_ - 1)];
    if (a_.reads_source) {
      last_key_ = segment_.source_tokens - 1;
      segment_.first_page -= last_key_ / page_keys + 1;
    }
  }

  PESTLE_DEVICE void run() {
    if (rows_ <= 0) return;
    const int first_page = larger(position_of(0) - a_.window + 1, 0) / page_keys;
    const int last_page = last_key_ / page_keys;
    Attended all;
    const int end = a_.partials ? block_z() + 1 : attention_chains;
    PESTLE_ROLLED for (int chain = block_z(); chain < end; ++chain) {
      int page = first_page + ((chain - first_page) & (attention_chains - 1));
      if (page > last_page) continue;
      Attended own;
      PESTLE_ROLLED for (; page <= last_page; page += attention_chains) attend(page, own);
      PESTLE_UNROLL for (int i = 0; i < Tile::rows; ++i) {
        const Merge merge = merge_into(all.softmax[i], own.softmax[i]);
        for_each_value([&](int tile, int j) {
          all.values[tile].at[i][j] = merge(all.values[tile].at[i][j], own.values[tile].at[i][j]);
        });
      }
    }
    write(all);
  }

 private:
  PESTLE_DEVICE static AttentionShared& shared() { return shared_memory<AttentionShared>(); }
  PESTLE_DEVICE static int wave_row(int row) { return wave_index() * tile_size + row; }
  PESTLE_DEVICE bool has_rows() const { return wave_row(0) < rows_; }

  PESTLE_DEVICE int position_of(int row) const {
    return segment_.first_position + (first_row_ + row) / sharing_;
  }
  PESTLE_DEVICE Index token_of(int row) const { return segment_.first_token + (first_row_ + row) / sharing_; }
  PESTLE_DEVICE int head_of(int row) const { return kv_head_ * sharing_ + (first_row_ + row) % sharing_; }
  PESTLE_DEVICE bool looks_ahead() const { return is_biased && a_.lookaheads; }

  template <class Action>
  PESTLE_DEVICE static void for_each_value(const Action& action) {
    PESTLE_UNROLL for (int tile = 0; tile < value_columns / tile_size; ++tile) {
      PESTLE_UNROLL for (int j = 0; j < Tile::columns; ++j) action(tile, j);
    }
  }

  /// Beyond the last key a page holds rubbish, and even no weight times NaN is NaN. The load itself has no
  /// condition, so that several can be in flight.
  PESTLE_DEVICE Quad read(const HalfPage& half, int page, int token, int index) const {
    const int last_token = last_key_ - page * page_keys;
    Quad quad = half.read<type>(smaller(token, last_token), smaller(index, a_.size / 8 - 1));
    const Word mask = token <= last_token && index < a_.size / 8 ? ~0U : 0;
    PESTLE_UNROLL for (Word& word : quad.word) word &= mask;
    return quad;
  }

  PESTLE_DEVICE void stage_keys(int page, int first) const {
    const HalfPage keys = half_page(a_.cache, segment_, page, kv_head_, 0);
    PESTLE_UNROLL for (int place = 0; place < page_keys * 8; place += attention_threads) {
      const int token = (place + thread_index()) / 8;
      const int index = thread_index() % 8;
      shared().key(token, index) = read(keys, page, token, first / 8 + index);
    }
  }

  /// A thread transposes eight columns of two tokens.
  PESTLE_DEVICE void stage_values(int page) const {
    const HalfPage values = half_page(a_.cache, segment_, page, kv_head_, 1);
    const int pair = thread_index() % (page_keys / 2);
    PESTLE_UNROLL for (int place = 0; place < page_keys / 2 * 8; place += attention_threads) {
      const int index = (place + thread_index()) / (page_keys / 2);
      const Quad even = read(values, page, 2 * pair, first_column_ / 8 + index);
      const Quad odd = read(values, page, 2 * pair + 1, first_column_ / 8 + index);
      PESTLE_UNROLL for (int i = 0; i < 4; ++i) {
        shared().value(8 * index + 2 * i, pair / 4).word[pair % 4] = (even.word[i] & 0xffff) | odd.word[i]
                                                                                                   << 16;
        shared().value(8 * index + 2 * i + 1, pair / 4).word[pair % 4] =
            even.word[i] >> 16 | (odd.word[i] & 0xffff0000U);
      }
    }
  }

  PESTLE_DEVICE void add_biases(int page, Sums (&scores)[page_keys / tile_size]) const {
    PESTLE_UNROLL for (int i = 0; i < Tile::rows; ++i) {
      // The row is moved a whole token for each page, or compilers would keep what it gives in registers.
      const int row = wave_row(Tile::row(i)) + page * sharing_;
      const int first_distance = page * (page_keys + 1) - position_of(row);
      const Global<const float> bias = a_.position_bias[head_of(row)] + a_.bias_reach;
      PESTLE_UNROLL for (int tile = 0; tile < page_keys / tile_size; ++tile) {
        PESTLE_UNROLL for (int j = 0; j < Tile::columns; ++j) {
          const int distance = first_distance + tile * tile_size + Tile::column(j);
          scores[tile].at[i][j] +=
              bias[larger(-a_.bias_reach, smaller(distance, a_.bias_reach))] * a_.bias_factor;
        }
      }
    }
  }

  /// Hides the keys that are beyond each row's lookahead. The row is moved as for the biases.
  PESTLE_DEVICE void hide_unseen(int page, Sums (&scores)[page_keys / tile_size]) const {
    PESTLE_UNROLL for (int i = 0; i < Tile::rows; ++i) {
      const int row = smaller(wave_row(Tile::row(i)) + page * sharing_, rows_ - 1 + page * sharing_);
      const int last = position_of(row) + a_.lookaheads[token_of(row) - page] - page * (page_keys + 1);
      PESTLE_UNROLL for (int tile = 0; tile < page_keys / tile_size; ++tile) {
        PESTLE_UNROLL for (int j = 0; j < Tile::columns; ++j) {
          if (tile * tile_size + Tile::column(j) > last) scores[tile].at[i][j] = -infinity();
        }
      }
    }
  }

  PESTLE_DEVICE void add_scores(int first, Sums (&scores)[page_keys / tile_size]) const {
    PESTLE_ROLLED for (int step = 0; step < Tile::steps; ++step) {
      // Past the head's end, any of its own numbers will do: the keys are zero there.
      const Fragment queries = load_fragment(step, [&](int line, int index) {
        const int row = smaller(wave_row(line), rows_ - 1);
        const int quads = a_.size / 8;
        return a_.query_halves[(token_of(row) * a_.heads + head_of(row)) * quads +
                               smaller(first / 8 + index, quads - 1)];
      });
      PESTLE_UNROLL for (int tile = 0; tile < page_keys / tile_size; ++tile) {
        const auto key_at = [&](int line, int index) { return shared().key(tile * tile_size + line, index); };
        multiply_add(queries, load_fragment(step, key_at), scores[tile]);
      }
    }
  }

  /// Takes a page's scores into the softmaxes, and leaves their weights in LDS.
  PESTLE_DEVICE void weigh(int page, Sums (&scores)[page_keys / tile_size], Attended& own) const {
    PESTLE_UNROLL for (int i = 0; i < Tile::rows; ++i) {
      const int row = wave_row(Tile::row(i));
      const int query = position_of(row) - page * page_keys;
      const int last = looks_ahead() ? page_keys
                       : a_.causal   ? query
                                     : smaller(last_key_ - page * page_keys, query + a_.window - 1);
      const auto for_each_key = [&](const auto& action) {
        PESTLE_UNROLL for (int tile = 0; tile < page_keys / tile_size; ++tile) {
          PESTLE_UNROLL for (int j = 0; j < Tile::columns; ++j)
              action(tile * tile_size + Tile::column(j), scores[tile].at[i][j]);
        }
      };
      float largest = own.softmax[i].largest;
      for_each_key([&](int key, float& score) {
        score = key <= last && query - key < a_.window ? score * (a_.scale * log2_e) : -infinity();
        largest = larger(largest, score);
      });
      largest = combine_lanes<Tile::row_lanes>(largest, [](float x, float y) { return larger(x, y); });
      float total = 0;
      for_each_key([&](int key, float score) {
        const HalfBits weight = to_half(quick_exp2(score - largest));
        shared().weight(row, key / 8).half[key % 8] = weight;
        total += from_half(weight);
      });
      const float fading = quick_exp2(own.softmax[i].largest - largest);
      own.softmax[i] = {largest,
                        fma(own.softmax[i].total, fading, combine_lanes<Tile::row_lanes>(total, Sum()))};
      for_each_value([&](int tile, int j) { own.values[tile].at[i][j] *= fading; });
    }
  }

  PESTLE_DEVICE void add_values(Attended& own) const {
    PESTLE_ROLLED for (int step = 0; step < Tile::steps; ++step) {
      const Fragment weights =
          load_fragment(step, [&](int line, int index) { return shared().weight(wave_row(line), index); });
      PESTLE_UNROLL for (int tile = 0; tile < value_columns / tile_size; ++tile) {
        if (first_column_ + tile * tile_size >= a_.size) continue;
        const auto value_at = [&](int line, int index) {
          return shared().value(tile * tile_size + line, index);
        };
        multiply_add(weights, load_fragment(step, value_at), own.values[tile]);
      }
    }
  }

  /// Waves that have no rows still help to fill LDS.
  PESTLE_DEVICE void attend(int page, Attended& own) const {
    Sums scores[page_keys / tile_size] = {};
    PESTLE_ROLLED for (int first = 0; first < a_.size; first += key_columns) {
      barrier();
      stage_keys(page, first);
      if (first == 0) stage_values(page);
      barrier();
      if (has_rows()) add_scores(first, scores);
    }
    if (!has_rows()) return;
    if (is_biased && a_.position_bias.first) add_biases(page, scores);
    if (looks_ahead()) hide_unseen(page, scores);
    weigh(page, scores, own);
    wave_barrier();
    add_values(own);
  }

  PESTLE_DEVICE void write(const Attended& all) const {
    PESTLE_UNROLL for (int i = 0; i < Tile::rows; ++i) {
      const int row = wave_row(Tile::row(i));
      if (row >= rows_) continue;
      const Softmax softmax = all.softmax[i];
      const Global<float> to = a_.partials
                                   ? partial_of(a_, token_of(row) * a_.heads + head_of(row), block_z())
                                   : a_.out[token_of(row)] + head_of(row) * a_.head_size;
      if (a_.partials && first_column_ + Tile::column(0) == 0) {
        to[a_.size] = softmax.largest;
        to[a_.size + 1] = softmax.total;
      }
      if (a_.partials && softmax.total == 0) continue;
      const float factor = a_.partials ? 1 : last_factor(a_, softmax, head_of(row));
      for_each_value([&](int tile, int j) {
        const int column = first_column_ + tile * tile_size + Tile::column(j);
        if (column < a_.head_size) to[column] = all.values[tile].at[i][j] * factor;
      });
    }
  }

  const AttentionArguments& a_;
  int sharing_;  // Query heads for each KV head.
  Segment segment_;
  int first_row_;  // In the segment.
  int rows_;
  int kv_head_;
  int first_column_;
  int last_key_;
};

PESTLE_KERNEL(attend_f32, attention_threads, AttentionArguments) {
  AttentionBlock<CacheNumber::f32>(a).run();
}
PESTLE_KERNEL(attend_f16, attention_threads, AttentionArguments) {
  AttentionBlock<CacheNumber::f16>(a).run();
}
PESTLE_KERNEL(attend_q8, attention_threads, AttentionArguments) { AttentionBlock<CacheNumber::q8>(a).run(); }
PESTLE_KERNEL(attend_biased_f32, attention_threads, AttentionArguments) {
  AttentionBlock<CacheNumber::f32, true>(a).run();
}
PESTLE_KERNEL(attend_biased_f16, attention_threads, AttentionArguments) {
  AttentionBlock<CacheNumber::f16, true>(a).run();
}
PESTLE_KERNEL(attend_biased_q8, attention_threads, AttentionArguments) {
  AttentionBlock<CacheNumber::q8, true>(a).run();
}

/// For when each chain had a block. A thread takes one result.
PESTLE_KERNEL(merge_chains, block_threads, AttentionArguments) {
  for_each_index(Index{a.tokens} * a.heads * a.head_size, [&](Index index) {
    const Index token_head = index / a.head_size;
    const Index column = index % a.head_size;
    Softmax all;
    float value = 0;
    PESTLE_UNROLL_4 for (int chain = 0; chain < attention_chains; ++chain) {
      const Global<float> partial = partial_of(a, token_head, chain);
      const Softmax own{partial[a.size], partial[a.size + 1]};
      const float own_value = partial[column];
      value = merge_into(all, own)(value, own.total == 0 ? 0 : own_value);
    }
    a.out[token_head / a.heads][token_head % a.heads * a.head_size + column] =
        value * last_factor(a, all, token_head % a.heads);
  });
}

}  // namespace pestle::gpu
