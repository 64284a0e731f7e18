pestle_layer(codegen USES pestle_device)
target_link_libraries(pestle_codegen PRIVATE xbyak::xbyak)

# What every module of Triton kernels starts with, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS triton_prelude.py.in)
file(READ triton_prelude.py.in prelude)
file(CONFIGURE OUTPUT triton_prelude.inc CONTENT "R\"prelude(@prelude@)prelude\"\n" @ONLY)
set_source_files_properties(triton_source.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
