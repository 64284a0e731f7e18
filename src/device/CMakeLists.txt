pestle_layer(device USES pestle_ir PkgConfig::xxhash)
