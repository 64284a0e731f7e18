pestle_layer(formats USES pestle_base nlohmann_json::nlohmann_json simdjson::simdjson)
