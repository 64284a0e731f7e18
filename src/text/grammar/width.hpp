#pragma once

#include <cstdint>

namespace pestle::text {

/// The side to err on where a set of values cannot be had exactly, or where validators differ. What is
/// written must lie within the narrow reading of what is asked, and outside the wide reading of what is ruled
/// out.
enum class Width : std::uint8_t { narrow, wide };

constexpr Width opposite(Width width) { return width == Width::narrow ? Width::wide : Width::narrow; }

}  // namespace pestle::text
