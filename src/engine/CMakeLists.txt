pestle_layer(engine FOLDERS disk memory speculation USES pestle_compiler pestle_tokenizer Boost::headers)
# Only its headers: the library itself is loaded when a prefix cache on disk needs it.
target_include_directories(pestle_engine SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
# Their loops run over the whole vocabulary for every token. Neither option changes a value.
set_source_files_properties(distribution.cpp sampler.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
