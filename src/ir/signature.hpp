// What a graph takes, gives and keeps.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

namespace pestle::ir {

/// What a step provides: a flat list of tokens from any number of sequences.
struct StepInputs {
  std::vector<std::int32_t> token_ids;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> output_indices;  ///< The tokens whose logits are wanted.
  std::vector<std::int32_t> token_types;     ///< Which text of a pair each is from.
  std::vector<std::int32_t> position_ids;    ///< Each one's row in an encoder's table of positions.
  std::vector<std::int32_t> long_flags;      ///< 1 if its sequence has outgrown the model's short context.
  // For pictures. These may stop short of the last token, and the rest are then 0, as they are for text.
  std::vector<std::int32_t> picture_flags;  ///< 1 if a row of `features` replaces its embedding.
  std::vector<std::int32_t> feature_rows;   ///< Which.
  std::vector<std::int32_t> lookaheads;     ///< How many later tokens are of the same picture.
  /// What M-RoPE adds to its position along each axis.
  std::vector<std::int32_t> time_shifts;
  std::vector<std::int32_t> height_shifts;
  std::vector<std::int32_t> width_shifts;
  /// Rows of floats that stand for tokens, such as a picture's patches. There may be fewer rows than tokens,
  /// if the graph only gathers from them.
  std::vector<float> features;
};

enum class Input : std::uint8_t {
  token_ids,
  positions,
  output_indices,
  token_types,
  position_ids,
  long_flags,
  picture_flags,
  feature_rows,
  lookaheads,
  time_shifts,
  height_shifts,
  width_shifts
};

struct InputDeclaration {
  std::string_view name;
  std::vector<std::int32_t> StepInputs::* list;
  Rows rows = token_rows;
  bool may_be_short = false;
};

/// In the order of `Input`.
inline constexpr std::array input_declarations{
    InputDeclaration{"token_ids", &StepInputs::token_ids},
    InputDeclaration{"positions", &StepInputs::positions},
    InputDeclaration{"output_indices", &StepInputs::output_indices, output_rows},
    InputDeclaration{"token_types", &StepInputs::token_types},
    InputDeclaration{"position_ids", &StepInputs::position_ids},
    InputDeclaration{"long_flags", &StepInputs::long_flags},
    InputDeclaration{"picture_flags", &StepInputs::picture_flags, token_rows, true},
    InputDeclaration{"feature_rows", &StepInputs::feature_rows, token_rows, true},
    InputDeclaration{"lookaheads", &StepInputs::lookaheads, token_rows, true},
    InputDeclaration{"time_shifts", &StepInputs::time_shifts, token_rows, true},
    InputDeclaration{"height_shifts", &StepInputs::height_shifts, token_rows, true},
    InputDeclaration{"width_shifts", &StepInputs::width_shifts, token_rows, true}};
static_assert((input_declarations.size() + 1) * sizeof(std::vector<std::int32_t>) == sizeof(StepInputs));

inline const InputDeclaration& declaration(Input input) {
  return input_declarations.at(static_cast<std::size_t>(input));
}

struct Signature {
  explicit Signature(const Value& result);

  std::vector<Input> inputs;         ///< Those that it reads, in their order.
  std::int64_t feature_columns = 0;  ///< 0 if it reads none.
  std::vector<Value> outputs;
  /// The operations that keep something of a sequence, if it comes in several steps.
  std::vector<Value> states;
};

}  // namespace pestle::ir
