pestle_layer(api USES pestle_engine pestle_cpu pestle_models pestle_text)

# What programs link. It exports only what include/pestle declares.
add_library(pestle SHARED $<TARGET_OBJECTS:pestle_api>)
add_library(pestle::pestle ALIAS pestle)
target_link_libraries(pestle PRIVATE pestle_api)
target_include_directories(pestle PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(pestle PUBLIC cxx_std_20)
target_link_options(pestle PRIVATE LINKER:--exclude-libs,ALL)
