file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pestle_cli ${sources})
set_target_properties(pestle_cli PROPERTIES OUTPUT_NAME pestle)
target_link_libraries(pestle_cli PRIVATE
  pestle_server pestle_api pestle_base
  CLI11::CLI11 PkgConfig::editline nlohmann_json::nlohmann_json simdjson::simdjson)
target_include_directories(pestle_cli SYSTEM PRIVATE ${tomlplusplus_INCLUDE_DIR})
# Parsing runs once, and optimising CLI11 or toml++ would take longer than compiling the rest of this folder.
set_source_files_properties(toml_file.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(arguments.cpp PROPERTIES
  COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS PESTLE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(ranks.cpp PROPERTIES COMPILE_DEFINITIONS PESTLE_VERSION="${PROJECT_VERSION}")

# The shells' scripts, as string literals for completion.cpp.
foreach(shell bash zsh fish)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completions/pestle.${shell})
  file(READ completions/pestle.${shell} content)
  string(APPEND script_literals "{\"${shell}\", R\"script(${content})script\"},\n")
endforeach()
file(CONFIGURE OUTPUT completion_scripts.inc CONTENT "@script_literals@" @ONLY)
set_source_files_properties(completion.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
