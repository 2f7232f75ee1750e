find_package(nlohmann_json REQUIRED)
treadle_layer(formats treadle_core nlohmann_json::nlohmann_json)
