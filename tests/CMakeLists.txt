find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# pestle_tests(FOLDER target...): every source in tests/FOLDER as one GoogleTest program.
function(pestle_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  get_filename_component(name ${folder} NAME)
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # The code under test is optimised; the tests compile several times faster without.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE ${ARGN} GTest::gmock_main rapidcheck)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND Python::Interpreter scripts/passes.py --program --skipped 77 -- $<TARGET_FILE:${name}_tests>)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 900 SKIP_RETURN_CODE 77)
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(pestle_test_support STATIC ${support_sources})
target_include_directories(pestle_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pestle_test_support PUBLIC pestle_models pestle_cpu)

pestle_tests(base pestle_base)
pestle_tests(text/tokenizer pestle_tokenizer)
pestle_tests(blas pestle_blas)
pestle_tests(blas/dense pestle::blas pestle_blas)
pestle_tests(ir pestle_ir)
pestle_tests(codegen pestle_compiler pestle_cpu)
pestle_tests(cpu pestle_engine pestle_test_support)
pestle_tests(comm pestle_comm)
pestle_tests(tune pestle_tune pestle_engine pestle_test_support)
pestle_tests(engine pestle_engine pestle_test_support)
pestle_tests(requests pestle_requests pestle_test_support)
pestle_tests(quantizer pestle_quantizer)
pestle_tests(api/graph pestle_api)
pestle_tests(server pestle_server pestle_test_support)
# Through the shared library, so that a public function that is not exported fails to link.
pestle_tests(api pestle::pestle pestle_test_support)
pestle_tests(api/c pestle::pestle pestle_test_support)

# These start no thread.
if(NOT PESTLE_SANITIZE STREQUAL thread)
  pestle_tests(formats pestle_formats)
  pestle_tests(text/jinja pestle_jinja)
  pestle_tests(text/grammar pestle_grammar)
  add_subdirectory(text/grammar/corpus)
  pestle_tests(text/dialects pestle_text)
  pestle_tests(text pestle_text)
  pestle_tests(compiler pestle_compiler pestle_test_support)
  pestle_tests(gpu/code pestle_gpu pestle_compiler)
  pestle_tests(gpu pestle_api pestle_test_support)
  # The longest go first.
  set_tests_properties(gpu code PROPERTIES COST 100)
endif()

if(NOT PESTLE_SANITIZE)
  add_subdirectory(isa)
endif()
