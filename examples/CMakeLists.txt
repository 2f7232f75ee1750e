# Also a project of its own, for an installed Treadle.
cmake_minimum_required(VERSION 3.25)
project(treadle_examples LANGUAGES C CXX)

if(NOT TARGET treadle::treadle)
  find_package(treadle REQUIRED COMPONENTS audio training)
endif()

foreach(source translate.cpp fashion_mnist.cpp subtitles.c)
  cmake_path(GET source STEM name)
  add_executable(${name}_example ${source})
  target_link_libraries(${name}_example PRIVATE treadle::treadle)
endforeach()
