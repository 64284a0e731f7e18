pestle_layer(ir USES pestle_base)
