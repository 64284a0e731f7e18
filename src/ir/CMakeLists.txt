pestle_layer(ir USES pestle_blas)
