# What `cmake --install` installs.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Otherwise CMake pads a built file's run path with empty entries, which mean the working folder.
get_property(loaded TARGET treadle_loaded_libraries PROPERTY TREADLE_TARGETS)
foreach(target treadle_shared treadle_cli warprnnt ${loaded})
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endforeach()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/treadle)
foreach(kind shared static)
  install(TARGETS treadle_${kind} EXPORT treadle_${kind}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT treadle_${kind} NAMESPACE treadle:: FILE treadle-${kind}.cmake
    DESTINATION ${package})
endforeach()
target_link_directories(treadle_static INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_LIBDIR}>)
install(DIRECTORY include/treadle TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

install(TARGETS ${loaded} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TARGET treadle_cli)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET treadle_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_libraries})
  install(TARGETS treadle_cli)
endif()
if(TARGET warprnnt)
  install(TARGETS warprnnt)
  install(FILES apps/warprnnt/include/rnnt.h TYPE INCLUDE)
endif()

configure_file(cmake/treadle-config.cmake.in treadle-config.cmake @ONLY)
write_basic_package_version_file(treadle-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/treadle-config.cmake
  ${PROJECT_BINARY_DIR}/treadle-config-version.cmake cmake/dependencies.cmake
  DESTINATION ${package})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
  ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/treadle.pc.in treadle.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/treadle.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
