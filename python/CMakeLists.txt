# The extension, in a package that can be imported from the build folder's python/.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE installed_nanobind OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
# pip installs it in a new temporary folder each time, which would make every build a cold one.
cmake_path(GET installed_nanobind PARENT_PATH installed_nanobind)
file(COPY ${installed_nanobind}/ DESTINATION ${PROJECT_BINARY_DIR}/nanobind)
find_package(nanobind CONFIG REQUIRED PATHS ${PROJECT_BINARY_DIR}/nanobind/cmake NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(pestle_python NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(pestle_python PRIVATE pestle_api)
target_compile_definitions(pestle_python PRIVATE PESTLE_VERSION="${PROJECT_VERSION}")
pestle_exports(pestle_python native/exports.map)
set_target_properties(pestle_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/pestle)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} pestle/*.py pestle/*.pyi)
foreach(module IN LISTS modules)
  configure_file(${module} ${module} COPYONLY)
endforeach()

if(SKBUILD)
  install(TARGETS pestle_python DESTINATION pestle)
  install(TARGETS pestle_cli DESTINATION pestle_command)

  # auditwheel bundles what is linked, not what is opened at run time. This library has no code, and links
  # what downloads need, for systems that lack it. It goes where auditwheel has the others search.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(pestle_download MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(pestle_download PRIVATE -Wl,--no-as-needed CURL::libcurl OpenSSL::Crypto)
  install(TARGETS pestle_download DESTINATION pestle.libs)
  add_library(pestle_pictures MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(pestle_pictures PRIVATE
    -Wl,--no-as-needed PkgConfig::exif PkgConfig::spng PkgConfig::turbojpeg PkgConfig::webpdemux)
  install(TARGETS pestle_pictures DESTINATION pestle.libs)
  add_library(pestle_sound MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(pestle_sound PRIVATE
    -Wl,--no-as-needed PkgConfig::kissfft PkgConfig::mpg123 PkgConfig::sndfile PkgConfig::soxr PkgConfig::zlib)
  install(TARGETS pestle_sound DESTINATION pestle.libs)
endif()
