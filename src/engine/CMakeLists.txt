pestle_layer(engine FOLDERS memory speculation USES pestle_compiler pestle_tokenizer Boost::headers)
# Their loops run over the whole vocabulary for every token. Neither option changes a value.
set_source_files_properties(distribution.cpp sampler.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
