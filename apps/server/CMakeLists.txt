# Only Boost's headers are used, and only by http.cpp and request_reader.cpp.
find_package(Boost 1.74 CONFIG REQUIRED)

treadle_layer(server treadle_tasks Boost::headers)
