pestle_layer(gpu FOLDERS code driver USES pestle_codegen pestle_blas)

set(code_folder ${CMAKE_CURRENT_BINARY_DIR}/code)
file(MAKE_DIRECTORY ${code_folder})
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*)
include(${PROJECT_SOURCE_DIR}/cmake/GpuCode.cmake)
pestle_gpu_code(code_files ${code_folder} ${kernel_sources})

if(PESTLE_TESTS)
  add_subdirectory(emulator)
  set_source_files_properties(driver/platforms.cpp PROPERTIES COMPILE_DEFINITIONS
    PESTLE_EMULATOR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpestle_emulator.so")
endif()

pestle_embed(pestle_gpu ${kernel_sources} ${code_files})
