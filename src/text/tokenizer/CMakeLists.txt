pestle_layer(tokenizer USES pestle_formats simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
target_include_directories(pestle_tokenizer SYSTEM PRIVATE ${protozero_INCLUDE_DIR})
