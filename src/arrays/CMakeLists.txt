pestle_layer(arrays USES pestle_ir)
