#include "formats/adapter/name_pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/error.hpp"

namespace pestle::adapter {
namespace {

/// Names are short, so only runaway backtracking takes this many.
constexpr std::uint32_t max_match_steps = 200'000;

template <class Type>
using Owned = std::unique_ptr<Type, void (*)(Type*)>;

std::string describe_error(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  const int size = pcre2_get_error_message(error, message.data(), message.size());
  return {message.begin(), message.begin() + std::max(size, 0)};
}

}  // namespace

struct NamePattern::Compiled {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

NamePattern::NamePattern(std::string expression, Extent extent, std::string place)
    : expression_(std::move(expression)), extent_(extent), place_(std::move(place)) {
  if (expression_.find_first_of("\\^$|?*+()[]{}") == std::string::npos) return;
  auto compiled = std::make_shared<Compiled>();
  if (!compiled->context || !compiled->match) throw std::bad_alloc();
  const std::string source = extent == Extent::whole ? expression_ : fmt::format("(.*\\.)?({})", expression_);
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                     PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &offset, nullptr));
  if (!compiled->code)
    fail("{} has \"{}\", which is not a regular expression: {}", place_, expression_, describe_error(error));
  pcre2_set_match_limit(compiled->context.get(), max_match_steps);
  compiled_ = std::move(compiled);
}

bool NamePattern::matches(std::string_view name) const {
  if (!compiled_) return matches_plainly(name);
  const int status = pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(name.data()),
                                 name.size(), 0, 0, compiled_->match.get(), compiled_->context.get());
  if (status < 0 && status != PCRE2_ERROR_NOMATCH)
    fail("{} has \"{}\", which takes too long to match: {}", place_, expression_, describe_error(status));
  return status >= 0;
}

bool NamePattern::matches_plainly(std::string_view name) const {
  if (name.size() < expression_.size()) return false;
  const std::size_t start = name.size() - expression_.size();
  if (start > 0 && (extent_ == Extent::whole || name[start - 1] != '.')) return false;
  return std::ranges::equal(expression_, name.substr(start),
                            [](char wanted, char found) { return wanted == '.' || wanted == found; });
}

}  // namespace pestle::adapter
