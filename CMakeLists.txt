cmake_minimum_required(VERSION 3.25)
project(treadle VERSION 0.1.0 LANGUAGES CXX)

option(TREADLE_BUILD_CLI "Build the treadle program" ON)
option(TREADLE_BUILD_PYTHON "Build the Python extension" OFF)
option(TREADLE_BUILD_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Also lets ./run and ./test share objects between their build folders.
find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

include(cmake/layers.cmake)

add_subdirectory(src)
if(TREADLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
