pestle_layer(models FOLDERS decoders encoder_decoders encoders layers towers USES pestle_ir pestle_formats pestle_media)
