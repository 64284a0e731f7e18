// The primitives of kernels/simt.hpp on the host. It follows kernels/units.hpp, and PESTLE_EMULATED names a
// `MatrixUnit`.
#pragma once

#include "gpu/emulator/machine.hpp"

#define PESTLE_DEVICE inline
#define PESTLE_UNROLL
#define PESTLE_UNROLL_4
#define PESTLE_ROLLED
#define PESTLE_EXPORTED extern "C" __attribute__((used, visibility("default")))
// NOLINTBEGIN(bugprone-macro-parentheses, misc-definitions-in-headers)
#define PESTLE_KERNEL(name, threads, Arguments)                                                     \
  inline void name##_body(const Arguments& a);                                                      \
  PESTLE_EXPORTED constexpr emulator::Kernel name{                                                  \
      #name, [](const void* arguments) { name##_body(*static_cast<const Arguments*>(arguments)); }, \
      sizeof(Arguments), threads};                                                                  \
  inline void name##_body(const Arguments& a)
// NOLINTEND(bugprone-macro-parentheses, misc-definitions-in-headers)

namespace pestle::gpu {

inline constexpr MatrixUnit matrix_unit = MatrixUnit::PESTLE_EMULATED;
inline emulator::Machine* machine = nullptr;

PESTLE_EXPORTED inline int pestle_attach(emulator::Machine* given) {
  machine = given;
  return static_cast<int>(matrix_unit);
}

inline int thread_index() { return machine->thread; }
inline int block_x() { return machine->block[0]; }
inline int block_y() { return machine->block[1]; }
inline int block_z() { return machine->block[2]; }
inline int blocks_x(int threads) {
  if (threads != machine->threads) machine->fault("a kernel is wrong about the size of its block");
  return machine->blocks_x;
}

inline void barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  machine->barrier(file, line);
}
inline Word shuffle(Word value, int from_lane) { return machine->shuffle(value, from_lane); }
inline void wave_barrier() { shuffle(0, 0); }

template <class Layout>
Layout& shared_memory() {
  static char identity;
  return *static_cast<Layout*>(machine->shared_memory(&identity, sizeof(Layout)));
}

template <class T>
T* checked(T* pointer) {
  const auto address = reinterpret_cast<emulator::Size>(pointer);
  const emulator::Extent& known = machine->recent[emulator::Machine::recent_slot(address)];
  if (address < known.begin || address + sizeof(T) > known.end || address % alignof(T) != 0)
    machine->check_access(address, sizeof(T), alignof(T));
  return pointer;
}

inline int checked(int index, int count) {
  if (index < 0 || index >= count) machine->fault("an index is outside its array in LDS");
  return index;
}

inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float square_root(float x) { return __builtin_sqrtf(x); }
inline float quick_exp2(float x) { return __builtin_exp2f(x); }
inline HalfBits to_half(float x) { return machine->to_half(x); }
inline float from_half(HalfBits bits) { return machine->halves[bits]; }

inline Word subtract_halves(Word a, Word b) {
  return to_half(from_half(a) - from_half(b)) | Word{to_half(from_half(a >> 16) - from_half(b >> 16))} << 16;
}

template <int a_words, int b_words, int sums>
void matrix_instruction(const Word (&a)[a_words], const Word (&b)[b_words], float (&c)[sums]) {
  machine->multiply_tiles(a, b, c);
}

}  // namespace pestle::gpu
