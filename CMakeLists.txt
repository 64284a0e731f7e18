cmake_minimum_required(VERSION 3.25)
project(pestle VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "An inference engine for Hugging Face models")

option(PESTLE_TESTS "Build the tests" OFF)
option(PESTLE_FUZZ "Build the fuzzers, which need clang" OFF)
option(PESTLE_PYTHON "Build the Python package, which needs nanobind" OFF)
option(PESTLE_WERROR "Treat compiler warnings as errors" $ENV{PESTLE_WERROR})
set(PESTLE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Joining.cmake)
include(cmake/Layers.cmake)

# The layers, lowest first. Each includes only those before it.
set(PESTLE_LAYERS
  base formats text media blas ir arrays models device compiler codegen cpu gpu comm tune engine loading
  requests quantizer api server cli)
foreach(layer IN LISTS PESTLE_LAYERS)
  add_subdirectory(src/${layer})
endforeach()

if(PESTLE_PYTHON)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(PESTLE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(PESTLE_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(PESTLE_JOIN_SOURCES)
  pestle_join_targets(${PROJECT_SOURCE_DIR})
endif()
