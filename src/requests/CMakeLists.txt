pestle_layer(requests USES pestle_loading)
