pestle_layer(formats USES pestle_base nlohmann_json::nlohmann_json simdjson::simdjson PkgConfig::pcre2)

file(GLOB nested_sources CONFIGURE_DEPENDS adapter/*.cpp hub/*.cpp)
target_sources(pestle_formats PRIVATE ${nested_sources})
# Only their headers: the libraries themselves are loaded when a download needs them.
target_include_directories(pestle_formats SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${OPENSSL_INCLUDE_DIR})
set_source_files_properties(hub/http.cpp PROPERTIES
                            COMPILE_DEFINITIONS PESTLE_USER_AGENT_VERSION="${PROJECT_VERSION}")
