# What `cmake --install` and the .deb hold. The tree still works if it is moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS pestle_cli)
install(TARGETS pestle pestle_blas_shared EXPORT pestle INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/pestle TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(completions src/cli/completions)
install(FILES ${completions}/pestle.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME pestle)
install(FILES ${completions}/pestle.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
set(PESTLE_ZSH_FOLDER site-functions CACHE STRING "The folder of share/zsh that zsh searches for completions")
install(FILES ${completions}/pestle.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${PESTLE_ZSH_FOLDER} RENAME _pestle)

# The libraries' own dependencies are private, so the exported targets are the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pestle)
install(EXPORT pestle NAMESPACE pestle:: FILE pestle-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(pestle-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/pestle-config.cmake ${PROJECT_BINARY_DIR}/pestle-config-version.cmake
  DESTINATION ${package_folder})
# The build folder is a package too.
export(EXPORT pestle NAMESPACE pestle:: FILE pestle-targets.cmake)
file(COPY cmake/pestle-config.cmake DESTINATION ${PROJECT_BINARY_DIR})

# pestle_pkg_config(NAME LIBRARY DESCRIPTION)
function(pestle_pkg_config name library description)
  # pkg-config leaves out the system's own folders only if they are spelled plainly.
  set(prefix /usr)
  if(NOT CMAKE_INSTALL_PREFIX STREQUAL prefix)
    cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
      OUTPUT_VARIABLE upwards)
    set(prefix "\${pcfiledir}/${upwards}")
  endif()
  cmake_path(APPEND libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
  cmake_path(APPEND includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
  configure_file(cmake/pestle.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
pestle_pkg_config(pestle pestle "${PROJECT_DESCRIPTION}")
pestle_pkg_config(pestle-blas pestle_blas "Pestle's products of fp32 matrices")

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Debian.cmake)
endif()
