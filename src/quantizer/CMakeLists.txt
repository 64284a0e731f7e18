pestle_layer(quantizer USES pestle_loading)
