pestle_layer(comm USES pestle_gpu)
set_source_files_properties(host_collectives.cpp PROPERTIES COMPILE_OPTIONS "${PESTLE_KERNEL_OPTIMISATION}")
