"""Compiling Pestle's own declarations of a library against that library's headers."""

import subprocess
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src"

# Two types are alike if a call passes them alike: pointers to alike things or to opaque ones, or whole
# numbers of one size. An address on a CUDA device is a whole number of a pointer's size.
ALIKE = """
#include <type_traits>
template <class Ours, class Theirs>
constexpr bool alike() {
  using A = std::remove_cv_t<Ours>;
  using B = std::remove_cv_t<Theirs>;
  if constexpr (std::is_void_v<A>) {
    return true;
  } else if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    return alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else {
    return sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B> &&
           std::is_class_v<A> == std::is_class_v<B>;
  }
}
template <class Ours>
struct Call;
template <class Result, class... Ours>
struct Call<Result(Ours...)> {
  template <class Given, class... Theirs>
    requires(sizeof...(Ours) == sizeof...(Theirs))
  static constexpr bool matches(Given (*)(Theirs...)) {
    return alike<Result, Given>() && (alike<Ours, Theirs>() && ...);
  }
};
#define CHECK(Result, symbol, parameters) static_assert(Call<Result parameters>::matches(&symbol), #symbol);
"""


def compiler_errors(includes: str, checks: str, *flags: str | Path) -> str:
    """`checks` may use `CHECK(result, symbol, (parameters))`."""
    done = subprocess.run(
        ["c++", "-std=c++20", "-fsyntax-only", "-w", "-I", SOURCES, *flags, "-x", "c++", "-"],
        input=includes + ALIKE + checks,
        capture_output=True,
        text=True,
    )
    return done.stderr if done.returncode else ""
