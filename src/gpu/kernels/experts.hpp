// Routing for a mixture of experts. Its products are `matvec`, on tiles of rows that share an expert.
#pragma once

#include "gpu/kernels/product_arguments.hpp"
#include "gpu/kernels/ranking.hpp"
#include "gpu/kernels/tiles.hpp"

namespace pestle::gpu {

/// A bit for each group of experts that may be chosen from. A lane rates one group.
PESTLE_DEVICE Word best_groups(const ChoiceArguments& a, Global<const float> scores, int lane) {
  if (a.kept_groups == a.groups) return ~0U;
  const int size = a.experts / a.groups;
  float first = -infinity();
  float second = -infinity();
  for (int i = 0; lane < a.groups && i < size; ++i) {
    const float score = scores[lane * size + i];
    second = larger(second, smaller(first, score));
    first = larger(first, score);
  }
  Word kept = 0;
  for (int i = 0; i < a.kept_groups; ++i) {
    const bool is_left = lane < a.groups && (kept >> lane & 1) == 0;
    kept |=
        1U << index_of(combine_lanes<wave_size>(is_left ? rank_of(first + second, lane) : 0, HigherRank()));
  }
  return kept;
}

/// A wave takes a token, and finds the next best expert again and again. It means what `ir::route` does.
PESTLE_KERNEL(choose_experts, block_threads, ChoiceArguments) {
  for_each_row<wave_size>(a.tokens, [&](Index token, int lane) {
    const Global<const float> scores = a.scores[token];
    const Global<float> routes = a.routes[token];
    const Word kept = best_groups(a, scores, lane);
    Rank last = ~Rank{0};
    float best = 0;
    float total = 0;
    for (int choice = 0; choice < a.chosen; ++choice) {
      Rank next = 0;
      for (int expert = lane; expert < a.experts; expert += wave_size) {
        const float score = scores[expert];
        const Rank rank = rank_of(score, expert);
        // A NaN ranks first, and must not be lost with its group.
        const bool is_open = (kept >> expert / (a.experts / a.groups) & 1) != 0 || score != score;
        if (rank < last && is_open) next = larger(next, rank);
      }
      last = combine_lanes<wave_size>(next, HigherRank());
      if (choice == 0) best = value_of(last);
      const float share =
          a.is_softmax ? exponential(value_of(last) - best) : a.weights[token][index_of(last)];
      total += share;
      if (lane != 0) continue;
      routes[choice] = static_cast<float>(index_of(last));
      routes[a.chosen + choice] = share;
    }
    if (!a.is_softmax) {
      // A NaN ranks first.
      total = best != best ? best : a.normalize ? total + a.epsilon : 1;
    } else if (!a.normalize) {
      total = 0;
      for (int expert = lane; expert < a.experts; expert += wave_size)
        total += exponential(scores[expert] - best);
      total = combine_lanes<wave_size>(total, Sum());
    }
    for (int choice = 0; lane == 0 && choice < a.chosen; ++choice) {
      const float factor = a.has_factors ? a.weights[token][static_cast<int>(routes[choice])] : 1;
      routes[a.chosen + choice] = routes[a.chosen + choice] / total * a.scale * factor;
    }
  });
}

/// A counting sort by one block, with a thread for each expert.
PESTLE_KERNEL(sort_routes, block_threads, RoutingArguments) {
  const auto for_each_visit = [&](int expert, const auto& action) {
    for (int token = 0; token < a.tokens; ++token) {
      for (int choice = 0; choice < a.chosen; ++choice) {
        if (a.routes[token][choice] == static_cast<float>(expert)) action(token, choice);
      }
    }
  };
  for (int expert = thread_index(); expert < a.experts; expert += block_threads) {
    int count = 0;
    for_each_visit(expert, [&](int /*token*/, int /*choice*/) { ++count; });
    a.counts[expert] = count;
  }
  for (int tile = thread_index(); tile < a.tile_count; tile += block_threads) a.tiles[tile].rows = 0;
  barrier();
  for (int expert = thread_index(); expert < a.experts; expert += block_threads) {
    const int count = a.counts[expert];
    if (count == 0) continue;
    int place = 0;
    int tile = 0;
    for (int earlier = 0; earlier < expert; ++earlier) {
      place += a.counts[earlier];
      tile += (a.counts[earlier] + tile_size - 1) / tile_size;
    }
    for (int first = 0; first < count; first += tile_size)
      a.tiles[tile++] = {expert, place + first, smaller(count - first, int{tile_size})};
    for_each_visit(expert, [&](int token, int choice) {
      a.routed[place] = {token, expert};
      a.places[token * a.chosen + choice] = place++;
    });
  }
}

PESTLE_KERNEL(mix_experts, block_threads, MixArguments) {
  for_each_index(a.tokens * a.columns, [&](Index index) {
    const Index token = index / a.columns;
    const Index column = index % a.columns;
    float sum = 0;
    for (int choice = 0; choice < a.chosen; ++choice) {
      const int place = a.places[token * a.chosen + choice];
      sum = fma(a.routes[token][a.chosen + choice], a.results[place][column], sum);
    }
    a.out[token][column] = sum;
  });
}

}  // namespace pestle::gpu
