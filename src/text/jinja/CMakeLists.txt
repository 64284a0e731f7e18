pestle_layer(jinja USES pestle_formats PkgConfig::utf8proc)
