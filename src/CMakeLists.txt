# Lowest first; see docs/architecture.md.
set(layers core backends compiler autograd ops formats nn optim text audio models transducer fields
  decoding tasks c_api)
foreach(folder ${layers} mpi)
  add_subdirectory(${folder})
endforeach()
set(TREADLE_LAYERS ${layers} PARENT_SCOPE)
