pestle_layer(blas USES pestle_base)
pestle_kernels(blas)
