find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/treadle)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(treadle_python NB_SUPPRESS_WARNINGS ${sources})
# nanobind optimizes for size, and then copies a tensor with instructions that are slow to start.
# Every op on a few elements passes through these files.
set_property(SOURCE native/array_functions.cpp native/array_indexing.cpp native/array_type.cpp
  native/casters.cpp PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
target_link_libraries(treadle_python PRIVATE treadle_tasks)
treadle_exports(treadle_python native/exports.map)
set_target_properties(treadle_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# Links complete the package in the build tree, so an edit to a Python file needs no build.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/treadle
  treadle/*.py treadle/*.pyi treadle/py.typed)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/treadle/${module} ${package}/${module}
    SYMBOLIC COPY_ON_ERROR)
endforeach()
add_dependencies(treadle_python treadle_loaded_libraries)
get_property(loaded TARGET treadle_loaded_libraries PROPERTY TREADLE_TARGETS)
foreach(target ${loaded})
  file(CREATE_LINK ../../lib/lib${target}.so ${package}/lib${target}.so SYMBOLIC)
endforeach()
