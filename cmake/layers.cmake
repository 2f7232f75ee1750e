# Settings shared by everything that is compiled here. Contraction is off so that the compiler never
# fuses a multiply and an add in one copy of a loop and not in another, which would make results
# depend on the batch. Exported functions may be inlined, and a build with no type is optimized.
add_library(treadle_flags INTERFACE)
target_include_directories(treadle_flags INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(treadle_flags INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
  -fno-semantic-interposition "$<$<CONFIG:>:-O2;-DNDEBUG>")
# The same, and the libraries that all but the loaded libraries link.
add_library(treadle_settings INTERFACE)
target_link_libraries(treadle_settings INTERFACE treadle_flags ${treadle_core_libraries})
# Sources take fmt::format from fmt/core.h, which in Debian's fmt 9 compiles much faster than
# fmt/format.h. Later versions keep it there only on request.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  target_compile_definitions(treadle_settings INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

# Builds the current folder as the static library treadle_<name>, with the libraries that
# dependencies.cmake lists for it. The remaining arguments are the layers that it uses.
function(treadle_layer name)
  treadle_sources(sources)
  if(sources)
    add_library(treadle_${name} STATIC ${sources})
    target_link_libraries(treadle_${name} PUBLIC
      treadle_settings ${treadle_${name}_libraries} ${ARGN})
  else()
    add_library(treadle_${name} INTERFACE)
    target_link_libraries(treadle_${name} INTERFACE ${ARGN})
  endif()
endfunction()

# Lets a shared library export only what the version script at `path` names.
function(treadle_exports target path)
  cmake_path(ABSOLUTE_PATH path)
  target_link_options(${target} PRIVATE LINKER:--version-script=${path})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${path})
endfunction()

# A library that Treadle loads on demand. Whatever loads it is built after it.
add_custom_target(treadle_loaded_libraries)
function(treadle_loaded_library target)
  add_dependencies(treadle_loaded_libraries ${target})
  set_property(TARGET treadle_loaded_libraries APPEND PROPERTY TREADLE_TARGETS ${target})
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()
