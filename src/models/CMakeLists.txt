pestle_layer(models FOLDERS decoders encoder_decoders encoders layers USES pestle_ir pestle_formats)
