pestle_layer(loading USES pestle_engine pestle_tune pestle_cpu pestle_comm pestle_models pestle_text)
set_source_files_properties(prefix_cache.cpp PROPERTIES COMPILE_DEFINITIONS PESTLE_VERSION="${PROJECT_VERSION}")
