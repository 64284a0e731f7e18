// The instruction sets that kernels are compiled for, and the choice among them at run time.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pestle {

enum class Isa : std::uint8_t { portable, avx2, avxvnni, avx512, neon };

std::string_view name_of(Isa isa);

/// Those that this processor can run, slowest first.
std::vector<Isa> supported_isas();

/// `name` is an instruction set's, or `auto` for the fastest.
Isa choose_isa(std::string_view name);

/// Calls `action.operator()<isa>()`, turning a run-time choice into a template argument.
template <class Action>
decltype(auto) with_isa([[maybe_unused]] Isa isa, const Action& action) {
#ifdef __x86_64__
#ifndef PESTLE_WITHOUT_VNNI
  if (isa == Isa::avx512) return action.template operator()<Isa::avx512>();
  if (isa == Isa::avxvnni) return action.template operator()<Isa::avxvnni>();
#endif
  if (isa == Isa::avx2) return action.template operator()<Isa::avx2>();
#elif defined(__aarch64__)
  if (isa == Isa::neon) return action.template operator()<Isa::neon>();
#endif
  return action.template operator()<Isa::portable>();
}

}  // namespace pestle
