# A project of its own, which finds an installed Pestle. Pestle's tests also build it in place.
cmake_minimum_required(VERSION 3.16)
project(pestle_examples LANGUAGES C CXX)

if(NOT TARGET pestle::pestle)
  find_package(pestle REQUIRED)
endif()

add_executable(example_chat chat.cpp)
target_link_libraries(example_chat PRIVATE pestle::pestle)

add_executable(example_generate generate.c)
target_link_libraries(example_generate PRIVATE pestle::pestle)

add_executable(example_heat heat.cpp)
target_link_libraries(example_heat PRIVATE pestle::pestle)

add_executable(example_transcribe transcribe.c)
target_link_libraries(example_transcribe PRIVATE pestle::pestle)
