# One program, built three ways: as it is, with the AVX-512 and AVX-VNNI kernels emulated, and for AArch64.
add_library(kernel_digests_main OBJECT kernel_digests.cpp)
target_link_libraries(kernel_digests_main PUBLIC pestle_engine pestle_cpu)
target_include_directories(kernel_digests_main PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_executable(kernel_digests)
target_link_libraries(kernel_digests PRIVATE kernel_digests_main)
if(NOT avx512 IN_LIST PESTLE_ISAS)
  return()
endif()

set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB kernels CONFIGURE_DEPENDS ${src}/blas/kernels/*.cpp ${src}/cpu/kernels/*.cpp)

# These objects come before the layers' archives, so the linker never takes the real ones.
add_executable(kernel_digests_simde)
set(avx512_sources ${kernels})
set(avxvnni_sources ${kernels})
list(FILTER avxvnni_sources INCLUDE REGEX "(quantize[^/]*|plain[^/]*|/attention_kernels.cpp|rounded[^/]*)$") # Only these multiply integers.
foreach(isa avxvnni avx512)
  string(TOUPPER ${isa} macro)
  add_library(emulated_${isa} OBJECT ${${isa}_sources})
  target_link_libraries(emulated_${isa} PRIVATE pestle_base)
  target_compile_definitions(emulated_${isa} PRIVATE PESTLE_SIMD_${macro})
  target_compile_options(emulated_${isa} PRIVATE
    -O1 -w ${PESTLE_FLAGS_avx2} -include ${CMAKE_CURRENT_SOURCE_DIR}/simde_intrinsics.hpp)
  set_target_properties(emulated_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(kernel_digests_simde PRIVATE emulated_${isa})
endforeach()
target_link_libraries(kernel_digests_simde PRIVATE kernel_digests_main)

find_program(PESTLE_AARCH64_CXX aarch64-linux-gnu-g++ REQUIRED)
set(objects)

# cross_compile(NAME FLAGS flag... SOURCES source...): adds to `objects`.
function(cross_compile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FLAGS;SOURCES")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(GET source FILENAME file)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.${file}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      WORKING_DIRECTORY ${PROJECT_BINARY_DIR} COMMENT "Building ${file} for AArch64 (${name})"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${PESTLE_AARCH64_CXX} -std=c++20 -ffp-contract=off -fno-math-errno
        -Wno-psabi -DXXH_INLINE_ALL -I${src} -I${PROJECT_SOURCE_DIR}/include ${arg_FLAGS}
        -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  set(objects ${objects} PARENT_SCOPE)
endfunction()

file(GLOB layers CONFIGURE_DEPENDS
  ${src}/base/*.cpp ${src}/blas/*.cpp ${src}/blas/dense/*.cpp
  ${src}/ir/*.cpp ${src}/ir/ops/*.cpp
  ${src}/device/*.cpp ${src}/compiler/*.cpp ${src}/codegen/*.cpp ${src}/cpu/*.cpp
  ${src}/engine/memory/*.cpp)
list(REMOVE_ITEM layers ${src}/base/topology.cpp ${src}/codegen/x86.cpp ${src}/codegen/triton_source.cpp)
list(APPEND layers ${src}/engine/batch.cpp ${src}/engine/executor.cpp ${src}/engine/picture_runs.cpp
  ${src}/engine/scheduler.cpp)
pestle_join(layers ${CMAKE_CURRENT_BINARY_DIR}/joined/aarch64 ${layers})
cross_compile(layers FLAGS -O0 -Wno-subobject-linkage -DFMT_HEADER_ONLY SOURCES ${layers} ${CMAKE_CURRENT_SOURCE_DIR}/no_topology.cpp)
cross_compile(main FLAGS -O0 -DFMT_HEADER_ONLY -I${PROJECT_SOURCE_DIR}/tests
  SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/kernel_digests.cpp)
cross_compile(portable FLAGS -O1 SOURCES ${kernels})
cross_compile(neon FLAGS -O3 -DPESTLE_SIMD_NEON ${PESTLE_FLAGS_neon} SOURCES ${kernels})
set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kernel_digests_aarch64)
add_custom_command(OUTPUT ${program} DEPENDS ${objects} VERBATIM
  COMMAND ${PESTLE_AARCH64_CXX} -static -pthread ${objects} -o ${program})
add_custom_target(kernel_digests_cross ALL DEPENDS ${program})
