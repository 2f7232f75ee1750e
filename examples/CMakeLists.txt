add_executable(translate_example translate.cpp)
target_link_libraries(translate_example PRIVATE treadle::treadle)
