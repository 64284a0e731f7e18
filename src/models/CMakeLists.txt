pestle_layer(models FOLDERS decoders encoders layers USES pestle_ir pestle_formats)
