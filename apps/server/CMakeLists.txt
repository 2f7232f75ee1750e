# Only Boost's headers are used, and only by http.cpp.
find_package(Boost 1.74 CONFIG REQUIRED)

treadle_layer(server treadle::treadle Boost::headers)
target_compile_definitions(treadle_server INTERFACE TREADLE_HAS_SERVER)
