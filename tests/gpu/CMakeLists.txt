# Nothing here is built or run by default: `./test gpu` chooses the device, real or emulated.
add_subdirectory(emulator EXCLUDE_FROM_ALL)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
treadle_test_program(gpu_tests ${sources} ../backends/program_reference.cpp)
target_link_libraries(gpu_tests PRIVATE treadle_tasks)
set_target_properties(gpu_tests PROPERTIES EXCLUDE_FROM_ALL ON)

option(TREADLE_BUILD_EMULATOR "Build the emulated GPU libraries with gpu_tests" ON)
if(TREADLE_BUILD_EMULATOR)
  add_dependencies(gpu_tests treadle_emulator)
endif()
