add_subdirectory(tokenizer)
add_subdirectory(jinja)
pestle_layer(text USES pestle_tokenizer pestle_jinja)
