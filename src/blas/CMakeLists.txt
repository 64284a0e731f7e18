pestle_layer(blas USES pestle_base)
pestle_kernels(blas)
if(avx2 IN_LIST PESTLE_ISAS)
  # Processors that do not list PREFETCHW ignore it.
  set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()
