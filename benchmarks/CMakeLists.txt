# Only benchmarks/run builds this. It shares no code with Treadle's kernels.
add_executable(ceilings EXCLUDE_FROM_ALL ceilings.cpp)
target_link_libraries(ceilings PRIVATE treadle_settings)
