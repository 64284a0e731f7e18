pestle_layer(codegen USES pestle_device)
target_link_libraries(pestle_codegen PRIVATE xbyak::xbyak)
