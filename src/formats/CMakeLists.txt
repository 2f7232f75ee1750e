find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
treadle_layer(formats treadle_ops nlohmann_json::nlohmann_json ZLIB::ZLIB)
