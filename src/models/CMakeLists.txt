pestle_layer(models USES pestle_ir pestle_formats)
