#include "base/isa.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace pestle {
namespace {

constexpr std::array<std::string_view, 5> isa_names{"portable", "avx2", "avxvnni", "avx512", "neon"};

#if defined(__x86_64__) && !defined(PESTLE_WITHOUT_VNNI)
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & bit_AVXVNNI) != 0;
}
#endif

}  // namespace

std::string_view name_of(Isa isa) { return isa_names.at(static_cast<std::size_t>(isa)); }

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::portable};
#ifdef __x86_64__
  // These also check that the operating system saves the wide registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c")) {
    isas.push_back(Isa::avx2);
#ifndef PESTLE_WITHOUT_VNNI
    if (has_avx_vnni()) isas.push_back(Isa::avxvnni);
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni"))
      isas.push_back(Isa::avx512);
#endif
  }
#elif defined(__aarch64__)
  if ((::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::neon);
#endif
  return isas;
}

Isa choose_isa(std::string_view name) {
  const std::vector<Isa> supported = supported_isas();
  if (name == "auto") return supported.back();
  for (const Isa isa : supported) {
    if (name == name_of(isa)) return isa;
  }
  if (std::ranges::find(isa_names, name) != isa_names.end()) {
    fail("this processor cannot run {} kernels; its best instruction set is {}", name,
         name_of(supported.back()));
  }
  reject_argument("there are no kernels for the instruction set \"{}\"; choose auto, {}", name,
                  fmt::join(isa_names, ", "));
}

}  // namespace pestle
