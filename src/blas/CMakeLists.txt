pestle_layer(blas FOLDERS dense USES pestle_base)
pestle_kernels(blas)
# An encoder decodes a row of its token table for every token.
set_source_files_properties(packing.cpp plain_weights.cpp PROPERTIES COMPILE_OPTIONS "${PESTLE_KERNEL_OPTIMISATION}")
if(avx2 IN_LIST PESTLE_ISAS)
  # Processors that do not list PREFETCHW ignore it.
  set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()

# A tile's loop then spans the fewest lines of the instruction cache.
set_source_files_properties(kernels/dense_strip.cpp PROPERTIES COMPILE_OPTIONS -falign-loops=64)

# libpestle_blas.so: the dense products alone.
add_library(pestle_blas_shared SHARED library/cblas.cpp library/context.cpp)
set_target_properties(pestle_blas_shared PROPERTIES OUTPUT_NAME pestle_blas)
target_link_libraries(pestle_blas_shared PRIVATE pestle_blas)
pestle_public_library(pestle_blas_shared blas library/exports.map)
