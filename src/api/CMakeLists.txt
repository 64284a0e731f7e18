pestle_layer(api FOLDERS tools USES pestle_requests pestle_quantizer pestle_arrays)

# What programs link: the C++ interface and the C one. It exports only what include/pestle declares.
file(GLOB c_sources CONFIGURE_DEPENDS c/*.cpp)
add_library(pestle SHARED ${c_sources} $<TARGET_OBJECTS:pestle_api> $<TARGET_OBJECTS:pestle_arrays>)
set_source_files_properties(c/status.cpp PROPERTIES COMPILE_DEFINITIONS PESTLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(pestle PRIVATE pestle_api)
pestle_public_library(pestle pestle exports.map)
