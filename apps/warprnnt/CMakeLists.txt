add_library(warprnnt SHARED warprnnt.cpp)
target_include_directories(warprnnt PUBLIC include)
target_link_libraries(warprnnt PRIVATE treadle_transducer)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(warprnnt PRIVATE LINKER:--version-script=${exports})
# Beside the GPUs' libraries, which it loads from its own folder.
set_target_properties(warprnnt PROPERTIES CXX_VISIBILITY_PRESET default LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(warprnnt treadle_gpu_libraries)

if(SKBUILD)
  install(TARGETS warprnnt LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib COMPONENT wheel)
  install(FILES include/rnnt.h DESTINATION ${SKBUILD_DATA_DIR}/include COMPONENT wheel)
endif()
