# libtreadle_mpi.so, which links nothing else of Treadle.

if(NOT TREADLE_BUILD_MPI)
  return()
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "No MPI was found, so there is no tensor parallelism")
  return()
endif()

add_library(treadle_mpi MODULE mpi_collective.cpp)
target_link_libraries(treadle_mpi PRIVATE treadle_flags MPI::MPI_CXX)
treadle_exports(treadle_mpi exports.map)
treadle_loaded_library(treadle_mpi)
