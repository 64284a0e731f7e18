pestle_layer(comm USES pestle_gpu)
