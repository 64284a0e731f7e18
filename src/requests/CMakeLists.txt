pestle_layer(requests FOLDERS speech USES pestle_loading pestle_media)
