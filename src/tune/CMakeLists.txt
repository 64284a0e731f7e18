pestle_layer(tune USES pestle_compiler pestle_cpu pestle_formats)
