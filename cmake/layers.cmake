find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Settings shared by everything that is compiled here. Contraction is off so that the compiler never
# fuses a multiply and an add in one copy of a loop and not in another, which would make results
# depend on the batch.
add_library(treadle_flags INTERFACE)
target_include_directories(treadle_flags INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(treadle_flags INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
# The same, and the libraries that all but the GPUs' libraries link.
add_library(treadle_settings INTERFACE)
target_link_libraries(treadle_settings INTERFACE treadle_flags fmt::fmt Threads::Threads)
# Sources take fmt::format from fmt/core.h, which in Debian's fmt 9 compiles much faster than
# fmt/format.h. Later versions keep it there only on request.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  target_compile_definitions(treadle_settings INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

# Builds every source under the current folder as the static library treadle_<name>. The remaining
# arguments are the layers and libraries that it uses.
function(treadle_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(treadle_${name} STATIC ${sources})
  target_link_libraries(treadle_${name} PUBLIC treadle_settings ${ARGN})
endfunction()

# A library that the program and the extension load on demand, and are built after.
add_custom_target(treadle_loaded_libraries)
function(treadle_loaded_library target)
  add_dependencies(treadle_loaded_libraries ${target})
  if(SKBUILD)
    # The extension looks beside itself, and the program in the lib/ beside its bin/.
    install(TARGETS ${target} LIBRARY DESTINATION treadle COMPONENT wheel)
    if(TREADLE_BUILD_CLI)
      install(TARGETS ${target} LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib COMPONENT wheel)
    endif()
  endif()
endfunction()
