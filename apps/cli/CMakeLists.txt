find_package(CLI11 REQUIRED)

treadle_sources(sources)
add_executable(treadle_cli ${sources})
target_link_libraries(treadle_cli PRIVATE treadle_tasks CLI11::CLI11)
target_include_directories(treadle_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/apps)
if(TREADLE_BUILD_SERVER)
  target_link_libraries(treadle_cli PRIVATE treadle_server)
endif()
add_dependencies(treadle_cli treadle_loaded_libraries)
set_target_properties(treadle_cli PROPERTIES OUTPUT_NAME treadle)

# Flags are read once, and take three times as long to compile with full optimization. With none,
# the linker would give the whole program these files' slow copies of std::string's functions.
file(GLOB flag_sources CONFIGURE_DEPENDS flags/*.cpp)
set_source_files_properties(parser.cpp ${flag_sources} PROPERTIES COMPILE_OPTIONS -Og)
