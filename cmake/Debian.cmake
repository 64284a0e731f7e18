# The .deb, which `cpack` makes from the install rules.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Pestle developers <pestle@example.invalid>" CACHE STRING "The .deb's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
  "Pestle runs language and embedding models straight from their safetensors\n"
  "files. This package has the program, the C and C++ libraries with their\n"
  "headers, and shell completions.")
list(JOIN CPACK_PACKAGE_DESCRIPTION "" CPACK_PACKAGE_DESCRIPTION)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# Downloads open these at run time, where dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, libcurl4t64 | libcurl4, libssl3t64 | libssl3")
# So do pictures and sound.
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libexif12, libspng0, libturbojpeg0 | libturbojpeg, libwebpdemux2")
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS
  ", libkissfft-float131, libmpg123-0t64 | libmpg123-0, libsndfile1, libsoxr0, zlib1g")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
