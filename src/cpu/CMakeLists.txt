pestle_layer(cpu USES pestle_codegen pestle_blas)
pestle_kernels(cpu)
