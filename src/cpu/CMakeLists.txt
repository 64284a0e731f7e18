pestle_layer(cpu USES pestle_device pestle_blas)
pestle_kernels(cpu)
