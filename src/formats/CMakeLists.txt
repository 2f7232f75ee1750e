find_package(nlohmann_json REQUIRED)
treadle_layer(formats treadle_backends nlohmann_json::nlohmann_json)
