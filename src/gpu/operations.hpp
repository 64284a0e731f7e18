// How each of a plan's operations but `Region` is launched. `kernel` holds the operation.
#pragma once

#include "gpu/binder.hpp"

namespace pestle::gpu {

// products.cpp
Launcher bind(const device::Embed& embed, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Linear& linear, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Route& route, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Experts& mixture, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Matmul& matmul, const device::Kernel& kernel, Binder& binder);

// attention.cpp
Launcher bind(const device::Attention& attention, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::FullAttention& attention, const device::Kernel& kernel, Binder& binder);
std::int64_t page_bytes_per_head(device::CacheType type, std::int64_t head_size);

// recurrent.cpp
Launcher bind(const device::CausalConvolution& convolution, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Recurrence& recurrence, const device::Kernel& kernel, Binder& binder);

// moves.cpp
Launcher bind(const device::Gather& gather, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Join& join, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Rearrange& rearrange, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::HeadLinear& heads, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Rope& rope, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::ScaleHeads& scaling, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Pool& pool, const device::Kernel& kernel, Binder& binder);
Launcher bind(const device::Exchange& exchange, const device::Kernel& kernel, Binder& binder);
/// Value `column` of row `index` is at `table[index][column * column_stride]`.
Launcher bind_look_up(Rows<const float> table, std::int64_t column_stride, ir::Rows table_rows,
                      const device::Operand& indices, const device::Operand& out, Binder& binder);

// reductions.cpp
Launcher bind(const device::Reduce& reduce, const device::Kernel& kernel, Binder& binder);
/// Each of the rows of `x` is one of the reduction's outer steps.
Launcher bind_reduction(Rows<const float> x, const ir::Reduction& shape, const device::Kernel& kernel,
                        Binder& binder);

}  // namespace pestle::gpu
