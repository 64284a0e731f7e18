pestle_layer(api USES pestle_engine pestle_tune pestle_cpu pestle_comm pestle_models pestle_text)
file(GLOB graph_sources CONFIGURE_DEPENDS graph/*.cpp)
target_sources(pestle_api PRIVATE ${graph_sources})

# What programs link: the C++ interface and the C one. It exports only what include/pestle declares.
file(GLOB c_sources CONFIGURE_DEPENDS c/*.cpp)
add_library(pestle SHARED $<TARGET_OBJECTS:pestle_api> ${c_sources})
set_source_files_properties(c/status.cpp PROPERTIES COMPILE_DEFINITIONS PESTLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(pestle PRIVATE pestle_api)
pestle_public_library(pestle pestle exports.map)
