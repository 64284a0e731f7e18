// Indices into a table, checked where they are used.
#pragma once

#include "gpu/kernels/memory.hpp"

namespace pestle::gpu {

/// Where a look-up leaves an index that is out of range, for the host to report.
struct alignas(8) IndexFault {
  int index;
  int rows;  ///< 0 until then.
};

struct Indices {
  Rows<const int> given;
  Index table_rows;
  Global<IndexFault> fault;

#ifdef PESTLE_DEVICE
  /// A negative index counts from the end. A bad one gives the first row.
  PESTLE_DEVICE Index operator[](Index row) const {
    const int index = given[row][0];
    if (index >= -table_rows && index < table_rows) return index < 0 ? index + table_rows : index;
    fault[0] = {index, static_cast<int>(table_rows)};
    return 0;
  }
#endif
};

}  // namespace pestle::gpu
