pestle_layer(tokenizer USES pestle_formats PkgConfig::pcre2 PkgConfig::utf8proc)
