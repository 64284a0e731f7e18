pestle_layer(server FOLDERS protocols protocols/openai protocols/responses protocols/anthropic protocols/ollama
  USES pestle_api)
# As headers only, they add no shared library for every other command to load.
target_link_libraries(pestle_server PRIVATE
  Boost::headers spdlog::spdlog_header_only nlohmann_json::nlohmann_json)

# The chat page's files, as string literals for page.cpp.
file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(file IN LISTS page_files)
  cmake_path(GET file FILENAME name)
  file(READ ${file} content)
  string(APPEND page_literals "{\"${name}\", R\"page(${content})page\"sv},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@page_literals@" @ONLY)
set_source_files_properties(page.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
