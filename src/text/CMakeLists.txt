add_subdirectory(tokenizer)
add_subdirectory(jinja)
add_subdirectory(grammar)
pestle_layer(text FOLDERS conversation dialects USES pestle_tokenizer pestle_jinja pestle_grammar)
