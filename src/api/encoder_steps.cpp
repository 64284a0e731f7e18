// Packs whole texts into steps, with no padding.
#include <algorithm>
#include <cmath>
#include <mutex>

#include "api/encoder_state.hpp"
#include "base/error.hpp"

namespace pestle {
namespace {

void append(engine::Batch& batch, const text::EncoderInput& input, std::int64_t unpooled,
            std::optional<TokenId> padding_id) {
  const auto first = static_cast<std::int32_t>(batch.token_ids.size());
  const auto count = static_cast<std::int32_t>(input.ids.size());
  batch.segments.push_back({.first_token = first, .tokens = count});
  batch.output_indices.push_back(first +
                                 static_cast<std::int32_t>(std::min<std::int64_t>(unpooled, count - 1)));
  batch.token_ids.insert(batch.token_ids.end(), input.ids.begin(), input.ids.end());
  batch.token_types.insert(batch.token_types.end(), input.types.begin(), input.types.end());
  std::int32_t next_id = padding_id ? *padding_id + 1 : 0;
  for (std::int32_t position = 0; position < count; ++position) {
    batch.positions.push_back(position);
    batch.position_ids.push_back(input.ids[position] == padding_id ? *padding_id : next_id++);
  }
}

void normalize(std::span<float> row) {
  double squares = 0;
  for (const double value : row) squares += value * value;
  const double length = std::max(std::sqrt(squares), 1e-12);
  for (float& value : row) value = static_cast<float>(value / length);
}

}  // namespace

Encodings Encoder::State::run(std::span<const text::EncoderInput> inputs, std::int64_t unpooled,
                              const EncoderOptions& options) {
  Encodings result{.columns = options.dimensions.value_or(static_cast<int>(graph.dimensions))};
  result.values.reserve(inputs.size() * result.columns);
  const bool shortens = options.dimensions && result.columns < executor->result_columns();
  engine::Batch batch({});
  for (std::size_t first = 0; first < inputs.size(); first += batch.segments.size()) {
    batch.clear();
    for (const text::EncoderInput& input : inputs.subspan(first)) {
      if (!batch.segments.empty() && std::ssize(batch.token_ids) + std::ssize(input.ids) > step_tokens) break;
      append(batch, input, unpooled, graph.body.padding_id);
    }
    const std::scoped_lock turn(turns);
    Observer{.cancel = options.cancel}.throw_if_cancelled();
    const std::span<const float> rows = executor->run(batch);
    for (std::size_t index = first; index < first + batch.segments.size(); ++index) {
      const std::span<const float> row = executor->row(rows, index - first).first(result.columns);
      if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); }))
        fail("input {}: the result is NaN or infinite; the weights are damaged", index);
      result.values.insert(result.values.end(), row.begin(), row.end());
      if (shortens && graph.normalized) normalize(std::span(result.values).last(result.columns));
      result.tokens.push_back(static_cast<int>(inputs[index].ids.size()));
      if (inputs[index].truncated) result.truncated.push_back(static_cast<std::int64_t>(index));
    }
  }
  return result;
}

}  // namespace pestle
