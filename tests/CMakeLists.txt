find_package(GTest REQUIRED)

# A GoogleTest program of the sources that follow. Test code is compiled without optimization, which
# halves its build time.
function(treadle_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name} PRIVATE TREADLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main)
endfunction()

# The test <folder>_tests, from every source in tests/<folder>. The remaining arguments are the
# libraries that it uses.
function(treadle_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
  treadle_test_program(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
