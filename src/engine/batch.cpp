#include "engine/batch.hpp"

namespace pestle::engine {

Batch::Batch(const Capacity& capacity) {
  token_ids.reserve(capacity.tokens);
  positions.reserve(capacity.tokens);
  token_types.reserve(capacity.tokens);
  output_indices.reserve(capacity.outputs);
  segments.reserve(capacity.tokens);
  page_table.reserve(capacity.table_entries());
}

void Batch::clear() {
  token_ids.clear();
  positions.clear();
  output_indices.clear();
  segments.clear();
  page_table.clear();
  token_types.clear();
  position_ids.clear();
}

void Batch::append(std::span<const TokenId> tokens, std::int64_t first_position, std::int64_t first_output) {
  const auto narrow = [](auto value) { return static_cast<std::int32_t>(value); };
  segments.push_back({narrow(token_ids.size()), narrow(std::ssize(tokens) - first_position),
                      narrow(first_position), narrow(page_table.size())});
  for (std::int64_t position = first_position; position < std::ssize(tokens); ++position) {
    if (position >= first_output) output_indices.push_back(narrow(token_ids.size()));
    token_ids.push_back(tokens[position]);
    positions.push_back(narrow(position));
  }
}

std::int32_t Batch::list(std::span<const FrameId> frames) {
  page_table.insert(page_table.end(), frames.begin(), frames.end());
  return static_cast<std::int32_t>(page_table.size() - frames.size());
}

}  // namespace pestle::engine
