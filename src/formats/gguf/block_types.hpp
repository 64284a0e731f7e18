// The types of GGUF's tensors.
#pragma once

#include <cstdint>
#include <string>

#include "base/block_type.hpp"

namespace pestle::gguf {

/// Null if Pestle cannot read the type with that number.
const BlockType* find_block_type(std::uint32_t number);

/// Of any type, as far as it is known.
std::string name_of_type(std::uint32_t number);

/// For messages: the types that can be read, and the tags of the files that usually have no others.
std::string describe_supported_types();

}  // namespace pestle::gguf
