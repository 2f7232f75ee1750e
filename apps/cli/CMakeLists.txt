find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(treadle_cli ${sources})
target_link_libraries(treadle_cli PRIVATE treadle::treadle treadle_settings CLI11::CLI11)
target_include_directories(treadle_cli PRIVATE ${PROJECT_SOURCE_DIR}/apps)
if(TREADLE_BUILD_SERVER)
  target_link_libraries(treadle_cli PRIVATE treadle_server)
endif()
add_dependencies(treadle_cli treadle_loaded_libraries)
target_compile_definitions(treadle_cli PRIVATE TREADLE_VERSION="${PROJECT_VERSION}")
set_target_properties(treadle_cli PROPERTIES OUTPUT_NAME treadle)

# CLI11 runs once, and takes three times as long to compile with full optimization. With none, the
# linker would give the whole program this file's slow copies of std::string's functions.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -Og)

if(SKBUILD)
  install(TARGETS treadle_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
