pestle_layer(tokenizer USES pestle_formats simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
