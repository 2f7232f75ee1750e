# The optional components. Sets TREADLE_COMPONENTS to those that are built.

set(audio_sources src/audio/decoder src/audio/[a-z0-9]+_decoder src/audio/resampler)
set(server_sources apps/cli/serve)
set(training_sources src/optim/ src/fields/ src/transducer/ src/decoding/transducer_
  src/formats/images/ src/formats/idx src/formats/npy src/formats/tokens
  src/tasks/lora/ apps/cli/fit)

set(TREADLE_COMPONENTS "")
# Patterns for the starts of paths, and macros for the files named left_out.cpp.
set(left_out_sources "")
set(left_out_macros "")
foreach(component audio server training)
  string(TOUPPER ${component} upper)
  if(TREADLE_BUILD_${upper})
    list(APPEND TREADLE_COMPONENTS ${component})
  else()
    list(APPEND left_out_sources ${${component}_sources})
    list(APPEND left_out_macros TREADLE_WITHOUT_${upper})
  endif()
endforeach()
if(NOT TREADLE_BUILD_CLI)
  list(REMOVE_ITEM TREADLE_COMPONENTS server)
endif()

if(TREADLE_BUILD_PYTHON AND NOT TREADLE_BUILD_TRAINING)
  message(FATAL_ERROR "The Python extension needs TREADLE_BUILD_TRAINING.")
elseif(TREADLE_BUILD_TESTS AND NOT (TREADLE_BUILD_AUDIO AND TREADLE_BUILD_TRAINING))
  message(FATAL_ERROR "The tests need TREADLE_BUILD_AUDIO and TREADLE_BUILD_TRAINING.")
endif()

# Sets `variable` to the sources under the current folder, but for those of left-out components.
function(treadle_sources variable)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.cpp)
  foreach(pattern ${left_out_sources})
    list(FILTER sources EXCLUDE REGEX ^${pattern})
  endforeach()
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
  set_source_files_properties(left_out.cpp PROPERTIES COMPILE_DEFINITIONS "${left_out_macros}")
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()
