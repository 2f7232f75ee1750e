# libtreadle_cuda.so and libtreadle_hip.so: every .cu file here, and nothing else of Treadle.
#
# The kernels are compiled by plain commands, since CMake's HIP language doesn't work with Debian's
# hipcc. The driver has no device code, and the host's compiler builds it.

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cu)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu)
list(FILTER kernel_sources EXCLUDE REGEX "^driver/")
set_source_files_properties(${driver_sources} PROPERTIES LANGUAGE CXX)

# Otherwise ccache would go by the preprocessed source, which shows only one architecture's code.
set(launcher CCACHE_DEPEND=1 ${CMAKE_CXX_COMPILER_LAUNCHER})

separate_arguments(cuda_flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
set(cuda_command env ${launcher} ${CUDAToolkit_NVCC_EXECUTABLE} ${cuda_flags}
  -ccbin ${CMAKE_CXX_COMPILER} --expt-relaxed-constexpr -Xcompiler=-fPIC -Xptxas=-v)
foreach(architecture ${cuda_architectures})
  string(REPLACE sm_ compute_ virtual ${architecture})
  list(APPEND cuda_command -gencode=arch=${virtual},code=${architecture})
endforeach()
# PTX of the last, for newer GPUs.
list(APPEND cuda_command -gencode=arch=${virtual},code=${virtual})
set(cuda_no_contraction --fmad=false)

separate_arguments(hip_flags UNIX_COMMAND "${CMAKE_HIP_FLAGS}")
list(TRANSFORM hip_architectures PREPEND --offload-arch= OUTPUT_VARIABLE hip_targets)
set(hip_command env HIP_PLATFORM=amd ${launcher} ${TREADLE_HIPCC} ${hip_flags}
  ${hip_targets} -fPIC -Rpass-analysis=kernel-resource-usage -fno-caret-diagnostics -x hip)
set(hip_no_contraction -ffp-contract=off)

# Sets `objects`. Beside each is a .report file with the compiler's messages.
function(treadle_compile_kernels kind)
  set(objects "")
  foreach(source ${kernel_sources})
    string(REPLACE / _ name ${source})
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/${kind}/${name})
    # The interpreter of programs must round as the code that is compiled at run time does.
    set(contraction "")
    if(source MATCHES "^programs/")
      set(contraction ${${kind}_no_contraction})
    endif()
    add_custom_command(OUTPUT ${stem}.o BYPRODUCTS ${stem}.report
      COMMAND ${PROJECT_SOURCE_DIR}/cmake/keep_report.sh ${stem}.report ${${kind}_command}
        -std=c++20 -O3 -DNDEBUG ${contraction} -I${PROJECT_SOURCE_DIR}/include
        -I${PROJECT_SOURCE_DIR}/src -MD -MF ${stem}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source}
        -o ${stem}.o
      DEPENDS ${source} DEPFILE ${stem}.d COMMENT "Compiling ${source} for ${kind}" VERBATIM)
    list(APPEND objects ${stem}.o)
  endforeach()
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${kind})
  list(TRANSFORM objects REPLACE "\\.o$" ".report" OUTPUT_VARIABLE reports)
  list(JOIN reports "\n" reports)
  file(WRITE ${PROJECT_BINARY_DIR}/${kind}_reports.txt "${reports}")
  set(objects ${objects} PARENT_SCOPE)
endfunction()

function(treadle_gpu_library kind)
  list(JOIN ${kind}_architectures " " architectures)
  add_library(treadle_${kind}_driver OBJECT ${driver_sources})
  target_compile_definitions(treadle_${kind}_driver PRIVATE
    TREADLE_VERSION="${PROJECT_VERSION}" TREADLE_GPU_ARCHITECTURES="${architectures}")
  target_link_libraries(treadle_${kind}_driver PUBLIC treadle_flags treadle_${kind}_toolkit)

  treadle_compile_kernels(${kind})
  add_library(treadle_${kind} MODULE ${objects})
  target_link_libraries(treadle_${kind} PRIVATE treadle_${kind}_driver)
  target_link_options(treadle_${kind} PRIVATE LINKER:--no-undefined,--enable-new-dtags)
  set_property(TARGET treadle_${kind} PROPERTY LINKER_LANGUAGE CXX)
  treadle_exports(treadle_${kind} driver/exports.map)
  treadle_loaded_library(treadle_${kind})
endfunction()

add_custom_target(treadle_gpu_libraries)
foreach(kind cuda hip)
  if(kind IN_LIST TREADLE_GPU_BACKENDS)
    treadle_gpu_library(${kind})
    add_dependencies(treadle_gpu_libraries treadle_${kind})
  else()
    # One from an earlier configuration would still be loaded.
    file(REMOVE ${PROJECT_BINARY_DIR}/lib/libtreadle_${kind}.so)
  endif()
endforeach()
