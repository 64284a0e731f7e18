add_executable(schema_walk EXCLUDE_FROM_ALL walk.cpp)
target_include_directories(schema_walk PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(schema_walk PRIVATE pestle_grammar)
