pestle_layer(ir FOLDERS ops USES pestle_blas)
