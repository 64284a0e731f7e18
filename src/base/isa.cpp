#include "base/isa.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace pestle {

std::string_view name_of(Isa isa) {
  switch (isa) {
    case Isa::portable: return "portable";
    case Isa::avx2: return "avx2";
    case Isa::avx512: return "avx512";
  }
  return {};
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::portable};
#ifdef __x86_64__
  // These also check that the operating system saves the wide registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c")) {
    isas.push_back(Isa::avx2);
    if (__builtin_cpu_supports("avx512f")) isas.push_back(Isa::avx512);
  }
#endif
  return isas;
}

Isa choose_isa(std::string_view name) {
  const std::vector<Isa> supported = supported_isas();
  if (name == "auto") return supported.back();
  for (const Isa isa : {Isa::portable, Isa::avx2, Isa::avx512}) {
    if (name != name_of(isa)) continue;
    if (std::ranges::find(supported, isa) != supported.end()) return isa;
    fail("this processor cannot run {} kernels; its best instruction set is {}", name,
         name_of(supported.back()));
  }
  reject_argument(
      "there are no kernels for the instruction set \"{}\"; choose auto, portable, avx2 or avx512", name);
}

}  // namespace pestle
