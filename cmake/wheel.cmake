# What a wheel holds besides the Python files. All the libraries lie in the package's lib/.

set(bundle --package treadle/lib --list ${SKBUILD_METADATA_DIR}/licenses/third-party)

# Installs a target in `folder`. The remaining arguments are the ways from there to the package.
function(treadle_pack target folder)
  install(TARGETS ${target} DESTINATION ${folder} COMPONENT wheel)
  list(TRANSFORM ARGN REPLACE "(.+)" "$ORIGIN/\\1/lib" OUTPUT_VARIABLE run_path)
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "${run_path}" INSTALL_RPATH_USE_LINK_PATH ON)
  set(bundle ${bundle} --binary ${folder}/$<TARGET_FILE_NAME:${target}> PARENT_SCOPE)
endfunction()

# Where installers put the package, seen from the prefix's bin/ or lib/. The last is for --target.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(python ${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
set(ways ../lib/python${python}/site-packages/treadle ../lib64/python${python}/site-packages/treadle
  ../lib/python${python}/dist-packages/treadle ../treadle)

treadle_pack(treadle_python treadle .)
if(TARGET treadle_cli)
  treadle_pack(treadle_cli ${SKBUILD_SCRIPTS_DIR} ${ways})
endif()
if(TARGET warprnnt)
  treadle_pack(warprnnt ${SKBUILD_DATA_DIR}/lib ${ways})
  install(FILES apps/warprnnt/include/rnnt.h DESTINATION ${SKBUILD_DATA_DIR}/include
    COMPONENT wheel)
endif()
# These take the GPU's toolkit, or MPI, from the machine.
get_property(loaded TARGET treadle_loaded_libraries PROPERTY TREADLE_TARGETS)
install(TARGETS ${loaded} LIBRARY DESTINATION treadle/lib COMPONENT wheel)

option(TREADLE_BUNDLE_LIBRARIES "Copy the libraries that the wheel needs into it" ON)
if(NOT TREADLE_BUNDLE_LIBRARIES)
  return()
endif()
find_program(TREADLE_PATCHELF patchelf)
if(NOT TREADLE_PATCHELF)
  message(FATAL_ERROR "Copying libraries into the wheel needs patchelf. Install it, or pass "
    "-Ccmake.define.TREADLE_BUNDLE_LIBRARIES=OFF to pip for a wheel that uses this machine's.")
endif()
# Others, such as MKL, load more libraries by themselves, and stay the machine's.
get_property(lapack GLOBAL PROPERTY TREADLE_LAPACK)
if(lapack MATCHES "openblas")
  list(APPEND bundle --lapack ${lapack})
endif()
list(APPEND bundle --patchelf ${TREADLE_PATCHELF})
list(JOIN bundle "]] [[" bundle)
install(CODE "execute_process(COMMAND [[${Python_EXECUTABLE}]] -B
  [[${PROJECT_SOURCE_DIR}/scripts/bundle.py]] [[${bundle}]]
  WORKING_DIRECTORY \${CMAKE_INSTALL_PREFIX} COMMAND_ERROR_IS_FATAL ANY)" COMPONENT wheel)
