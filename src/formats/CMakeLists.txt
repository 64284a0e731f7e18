pestle_layer(formats FOLDERS adapter hub
  USES pestle_base nlohmann_json::nlohmann_json simdjson::simdjson PkgConfig::pcre2)
# Only their headers: the libraries themselves are loaded when a download needs them.
target_include_directories(pestle_formats SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${OPENSSL_INCLUDE_DIR})
set_source_files_properties(hub/http.cpp PROPERTIES
                            COMPILE_DEFINITIONS PESTLE_USER_AGENT_VERSION="${PROJECT_VERSION}")
