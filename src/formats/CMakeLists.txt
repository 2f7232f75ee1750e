find_package(nlohmann_json REQUIRED)
treadle_layer(formats treadle_ops nlohmann_json::nlohmann_json)
