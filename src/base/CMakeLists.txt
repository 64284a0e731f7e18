pestle_layer(base USES fmt::fmt Threads::Threads PkgConfig::hwloc ${CMAKE_DL_LIBS})
