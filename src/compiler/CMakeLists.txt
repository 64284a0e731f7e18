pestle_layer(compiler USES pestle_device)
