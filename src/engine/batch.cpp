#include "engine/batch.hpp"

namespace pestle::engine {

Batch::Batch(const Capacity& capacity) {
  const device::StepSize largest{capacity.tokens, capacity.outputs};
  for (const ir::InputDeclaration& input : ir::input_declarations)
    (this->*input.list).reserve(largest.count(input.rows));
  features.reserve(capacity.tokens * capacity.feature_columns);
  segments.reserve(capacity.tokens);
  page_table.reserve(capacity.table_entries());
}

void Batch::clear() {
  for (const ir::InputDeclaration& input : ir::input_declarations) (this->*input.list).clear();
  features.clear();
  segments.clear();
  page_table.clear();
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
