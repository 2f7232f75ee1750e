# Lowest layer first; see docs/architecture.md.
foreach(layer core backends mpi compiler autograd ops formats nn optim text audio models transducer
    fields decoding tasks)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()
