#include "quantizer/guess_fitting.hpp"

#include <algorithm>
#include <numeric>

#include "formats/guess_tensors.hpp"
#include "ir/ops.hpp"
#include "quantizer/rounding.hpp"
#include "quantizer/work_folder.hpp"

namespace pestle::quantizer {
namespace {

/// They make up about four fifths of a chat.
constexpr std::int64_t common_tokens = 4096;
constexpr int guess_bits = 4;
/// The ridge, as a share of each input's variance. The second term keeps an input that never varies in
/// bounds.
constexpr float ridge_of_variance = 0.01F;
constexpr float ridge_of_square = 1e-4F;

ir::Constant named(const char* name, OwnedRows matrix) {
  auto constant = ir::constant(std::move(matrix.values), matrix.rows)->get<ir::Constant>();
  constant.name = name;
  return constant;
}

}  // namespace

GuessFitting::GuessFitting(const MatrixView& head, Algebra& algebra)
    : head_(head),
      algebra_(algebra),
      sums_(1 + 2 * head.columns, 1 + 3 * head.columns),
      map_inputs_(2 * head.columns, true),
      head_inputs_(head.columns, true) {}

void GuessFitting::copy_row(TokenId token, float* to) const {
  for (std::int64_t i = 0; i < head_.columns; ++i) to[i] = head_.at(token, i);
}

std::span<const Passage> GuessFitting::add(std::span<const Passage> passages, const ConstRows& hidden) {
  for (Range rows; rows.end < hidden.rows; passages = passages.subspan(1)) {
    rows = {rows.end, rows.end + std::ssize(passages.front().tokens)};
    add(passages.front(), block_of(hidden, rows, {0, hidden.columns}));
  }
  return passages;
}

void GuessFitting::add(const Passage& passage, const ConstRows& hidden) {
  if (passage.prompt_length == 0) return;
  const std::int64_t width = head_.columns;
  const std::int64_t first = passage.prompt_length;
  text_.insert(text_.end(), passage.tokens.begin() + first - 1, passage.tokens.end());
  text_.push_back(guess_tensors::end_of_passage);

  OwnedRows cases(std::ssize(passage.tokens) - first, sums_.columns);
  for (std::int64_t row = 0; row < cases.rows; ++row) {
    cases[row][0] = 1;
    std::copy_n(hidden.address(first + row - 1, 0), width, cases[row] + 1);
    copy_row(passage.tokens[first + row], cases[row] + 1 + width);
    std::copy_n(hidden.address(first + row, 0), width, cases[row] + 1 + 2 * width);
  }
  algebra_.add_gram(sums_.view(), cases.read());
  map_inputs_.add(block_of(cases.read(), {0, cases.rows}, {1, sums_.rows}), algebra_);
  head_inputs_.add(block_of(cases.read(), {0, cases.rows}, {sums_.rows, sums_.columns}), algebra_);
}

ir::Constant GuessFitting::fit_map(std::vector<float>& offset) {
  const float count = sums_[0][0];
  for (std::int64_t i = 1; i < sums_.rows; ++i) {
    const float variance = std::max(0.0F, sums_[i][i] - sums_[0][i] / count * sums_[0][i]);
    sums_[i][i] += ridge_of_variance * variance + ridge_of_square * sums_[i][i];
  }
  algebra_.factor(sums_.view(), 0x1p-40F);
  algebra_.solve(sums_.view());
  offset.assign(sums_[0] + sums_.rows, sums_[0] + sums_.columns);
  OwnedRows map(head_.columns, 2 * head_.columns);
  for (std::int64_t input = 0; input < map.columns; ++input) {
    for (std::int64_t output = 0; output < map.rows; ++output)
      map[output][input] = sums_[1 + input][sums_.rows + output];
  }
  return named(guess_tensors::map, std::move(map));
}

std::vector<TokenId> GuessFitting::commonest_tokens() const {
  std::vector<std::int32_t> counts(head_.rows);
  for (const TokenId token : text_) {
    if (token != guess_tensors::end_of_passage) ++counts[token];
  }
  std::vector<TokenId> tokens(head_.rows);
  std::iota(tokens.begin(), tokens.end(), 0);
  // Of equals, the earlier token is the likelier: a tokenizer learns its commonest pieces first.
  std::ranges::sort(tokens, {}, [&](TokenId token) { return std::pair(-counts[token], token); });
  tokens.resize(std::min(common_tokens, head_.rows));
  return tokens;
}

void GuessFitting::finish(FunctionRef<void(const TensorMap&)> save) {
  const std::vector<TokenId> tokens = commonest_tokens();
  OwnedRows rows(std::ssize(tokens), head_.columns);
  for (std::int64_t row = 0; row < rows.rows; ++row) copy_row(tokens[row], rows[row]);
  std::vector<float> offset;
  const Widths widths{{guess_tensors::map, guess_bits}, {guess_tensors::head, guess_bits}};
  Rounding rounding(widths, algebra_);
  rounding.add(std::array{fit_map(offset)}, map_inputs_);
  rounding.add(std::array{named(guess_tensors::head, std::move(rows))}, head_inputs_);

  TensorMap tensors = rounding.tensors();
  tensors[guess_tensors::offset] = tensor_of(offset);
  tensors[guess_tensors::tokens] = tensor_of(tokens);
  tensors[guess_tensors::text] = tensor_of(text_);
  save(tensors);
}

}  // namespace pestle::quantizer
