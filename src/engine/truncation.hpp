// The rarer ways to drop tokens before sampling. Each sets logits to minus infinity, and keeps at least one.
// The logits hold no NaN, and their largest is finite.
#pragma once

#include <span>
#include <vector>

namespace pestle::engine {

void drop_below(std::span<float> logits, double cutoff);

/// Top-H (Baghaei Potraghloo et al., 2025): of the 100 likeliest tokens, the first that hold at most `share`
/// of their entropy.
void keep_top_h(std::span<float> logits, float temperature, float share);

/// Typical sampling (Meister et al., 2022): the tokens whose surprise is nearest the entropy, until they have
/// `mass`. It allocates nothing if `scratch` has room for all the logits.
void keep_typical(std::span<float> logits, float temperature, float mass, std::vector<float>& scratch);

/// Epsilon and eta sampling (Hewitt et al., 2022): the tokens with at least a fixed probability, or with one
/// that falls as the entropy rises.
void cut_at_epsilon(std::span<float> logits, float temperature, double epsilon);
void cut_at_eta(std::span<float> logits, float temperature, double eta);

}  // namespace pestle::engine
