// Mamba 2 (Dao and Gu, 2024) and the gated delta rule (Yang et al., 2025), which differ by one term.
#pragma once

#include <cstdint>

#include "ir/node.hpp"

namespace pestle::ir {

/// Of a head's keys, and of its values.
inline constexpr std::int64_t max_state_size = 1024;
/// A state has room for a multiple of this many columns.
inline constexpr int state_panel = 16;
/// After a page's last token, a state's values that are smaller than this become zero.
inline constexpr float least_state_value = 0x1p-100F;

struct RecurrenceOptions {
  int layer = 0;  ///< Whose state this is.
  std::int64_t key_size = 0;
  /// The delta rule: what the state already holds for the key is taken from the value.
  bool corrects = false;

  bool operator==(const RecurrenceOptions&) const = default;
};

/// Decays and rates have a column for each head. Neighbouring heads may share their queries and keys.
struct RecurrenceInputs {
  Value queries;
  Value keys;
  Value values;
  Value decays;
  Value rates;
};

/// Each head has a state S of key size x value size, which starts at zero. For each token in turn:
///
///     S = decay * S
///     S = S + key * rate * (value - S^T key)^T    (without S^T key, unless it corrects)
///     result = S^T query
Value recurrence(const RecurrenceInputs& inputs, const RecurrenceOptions& options);

}  // namespace pestle::ir
