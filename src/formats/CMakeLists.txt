pestle_layer(formats FOLDERS adapter foreign gguf hub
  USES pestle_base nlohmann_json::nlohmann_json simdjson::simdjson PkgConfig::pcre2)
# Every start unpacks all of a GGUF file's blocks.
set_source_files_properties(gguf/block_types.cpp foreign/int4.cpp PROPERTIES COMPILE_OPTIONS "${PESTLE_KERNEL_OPTIMISATION}")
# Only their headers: the libraries themselves are loaded when a download needs them.
target_include_directories(pestle_formats SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${OPENSSL_INCLUDE_DIR})
set_source_files_properties(hub/http.cpp PROPERTIES
                            COMPILE_DEFINITIONS PESTLE_USER_AGENT_VERSION="${PROJECT_VERSION}")
