# libtreadle, for other programs: the layers' objects once as a shared library and once as a static
# one. Only what include/treadle declares is exported. Treadle's own programs link the layers.

set(objects "")
set(libraries "")
foreach(layer ${TREADLE_LAYERS})
  get_target_property(type treadle_${layer} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    list(APPEND objects $<TARGET_OBJECTS:treadle_${layer}>)
  endif()
  list(APPEND libraries ${treadle_${layer}_libraries})
endforeach()

foreach(kind shared static)
  string(TOUPPER ${kind} type)
  add_library(treadle_${kind} ${type} ${objects})
  add_dependencies(treadle_${kind} treadle_c_api treadle_loaded_libraries)
  target_link_libraries(treadle_${kind} PRIVATE ${libraries})
  target_include_directories(treadle_${kind} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(treadle_${kind} INTERFACE cxx_std_20)
  set_target_properties(treadle_${kind} PROPERTIES OUTPUT_NAME treadle EXPORT_NAME treadle
    LINKER_LANGUAGE CXX ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()

# The layout of C++ classes may change with the minor version.
set_target_properties(treadle_shared PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
treadle_exports(treadle_shared cmake/exports.map)
target_link_options(treadle_shared PRIVATE LINKER:-Bsymbolic-functions)
# So that a program's run path leads to the libraries that are loaded on demand.
target_link_directories(treadle_static INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/lib>)

if(BUILD_SHARED_LIBS)
  set(TREADLE_DEFAULT_KIND shared)
else()
  set(TREADLE_DEFAULT_KIND static)
endif()
add_library(treadle::treadle ALIAS treadle_${TREADLE_DEFAULT_KIND})
