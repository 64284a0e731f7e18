pestle_layer(media FOLDERS pictures sound USES pestle_base)
# Only their headers: the libraries themselves are loaded when a file needs them.
target_include_directories(pestle_media SYSTEM PRIVATE
  ${turbojpeg_INCLUDE_DIRS} ${spng_INCLUDE_DIRS} ${webpdemux_INCLUDE_DIRS} ${exif_INCLUDE_DIRS}
  ${sndfile_INCLUDE_DIRS} ${mpg123_INCLUDE_DIRS} ${soxr_INCLUDE_DIRS})
set_source_files_properties(pictures/resizing.cpp PROPERTIES COMPILE_OPTIONS "${PESTLE_KERNEL_OPTIMISATION}")
