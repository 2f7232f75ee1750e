add_library(compile_sources OBJECT EXCLUDE_FROM_ALL compile_sources.cpp)
target_link_libraries(compile_sources PUBLIC treadle_flags)

add_custom_target(gpu_toolkit_tools)
foreach(kind ${TREADLE_GPU_BACKENDS})
  add_executable(compile_${kind} EXCLUDE_FROM_ALL)
  target_link_libraries(compile_${kind} PRIVATE compile_sources treadle_${kind}_driver)
  add_dependencies(gpu_toolkit_tools compile_${kind})
endforeach()
