include(${CMAKE_CURRENT_LIST_DIR}/pestle-targets.cmake)
