# pestle_layer(NAME [FOLDERS folder...] [USES target...]): the sources of the current folder, and of those below it,
# as the static library pestle_NAME.
function(pestle_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;USES")
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${arg_FOLDERS})
  add_library(pestle_${name} STATIC ${sources})
  target_include_directories(pestle_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(pestle_${name} PUBLIC ${arg_USES})
endfunction()

set(PESTLE_ISAS portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND PESTLE_ISAS avx2 avxvnni avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND PESTLE_ISAS neon)
endif()
if(PESTLE_SANITIZE AND avx2 IN_LIST PESTLE_ISAS)
  # Instrumented kernels are slow to compile, and a sanitizer checks only those that can run here. Threads share
  # their work in the same way on all of them.
  file(READ /proc/cpuinfo processor)
  if(PESTLE_SANITIZE STREQUAL thread OR NOT processor MATCHES "avx_vnni|avx512_vnni")
    list(REMOVE_ITEM PESTLE_ISAS avxvnni avx512)
    add_compile_definitions(PESTLE_WITHOUT_VNNI)
  endif()
endif()
if(PESTLE_SANITIZE)
  set(PESTLE_KERNEL_OPTIMISATION -O2)
else()
  set(PESTLE_KERNEL_OPTIMISATION -O3)
endif()
set(PESTLE_FLAGS_avx2 -mavx2 -mfma -mf16c)
set(PESTLE_FLAGS_avxvnni ${PESTLE_FLAGS_avx2} -mavxvnni)
set(PESTLE_FLAGS_avx512 ${PESTLE_FLAGS_avx2} -mavx512f -mavx512bw -mavx512vnni)
set(PESTLE_FLAGS_neon -march=armv8.2-a+dotprod)

# pestle_kernels(NAME): adds the sources in kernels/ to the layer NAME, once for each instruction set.
function(pestle_kernels name)
  file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp)
  foreach(isa IN LISTS PESTLE_ISAS)
    set(target pestle_${name}_${isa})
    string(TOUPPER ${isa} macro)
    add_library(${target} OBJECT ${sources})
    target_link_libraries(${target} PRIVATE pestle_base)
    target_compile_definitions(${target} PRIVATE PESTLE_SIMD_${macro})
    target_compile_options(${target} PRIVATE ${PESTLE_KERNEL_OPTIMISATION} ${PESTLE_FLAGS_${isa}})
    target_sources(pestle_${name} PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
endfunction()

# pestle_exports(TARGET FILE): the target exports only what that version script lists.
function(pestle_exports target file)
  cmake_path(ABSOLUTE_PATH file)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--version-script=${file})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${file})
endfunction()

# pestle_public_library(TARGET NAME EXPORTS): makes a shared library one that users link, as pestle::NAME.
function(pestle_public_library target name exports)
  add_library(pestle::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  pestle_exports(${target} ${exports})
  # Worker threads may outlive their last caller, so dlclose must leave their code in place.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
endfunction()
