// Finding what a region's shifted inputs read.
#pragma once

#include "cpu/context.hpp"

namespace pestle::cpu {

/// Generated code reads a row's own ends by the boundary rule, if the row has no heads and no shift along it
/// is long.
bool can_shift_in_code(const device::Region& region);

/// How many rows from this one on have sources that follow one another. It is 1 or more.
std::int64_t consecutive_rows(const ir::Shift& shift, std::int64_t row);

/// The row that is read for this one, with no shift along it. If that is the fill, `columns` of it are put in
/// `spare`.
float* source_of(const ir::Shift& shift, const device::Operand& operand, std::int64_t row,
                 std::int64_t columns, float* spare, const Context& context);

/// Where the shifted row has these columns. They are put in `spare` if some lie beyond an end.
float* read_shifted(const ir::Shift& shift, const device::Operand& operand, std::int64_t row, Range columns,
                    float* spare, const Context& context);

}  // namespace pestle::cpu
