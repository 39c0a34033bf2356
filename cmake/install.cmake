include(CMakePackageConfigHelpers)

set(modules "")
foreach(module warmstart-cuda warmstart-mpi)
  if(TARGET ${module})
    list(APPEND modules ${module})
  endif()
endforeach()

if(SKBUILD)
  install(TARGETS warmstart_python warmstart_cli ${modules} DESTINATION warmstart)
  if(TARGET warmstart-cuda)
    # Where NVIDIA's wheels, which JAX and PyTorch bring along, put cuBLAS.
    set_property(TARGET warmstart-cuda PROPERTY INSTALL_RPATH
                 "$ORIGIN/../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib" "$ORIGIN/../nvidia/cublas/lib")
  endif()
  return()
endif()

# The program looks for its modules in ../lib/warmstart, so the prefix can be moved.
install(TARGETS warmstart_cli DESTINATION bin)
if(modules)
  install(TARGETS ${modules} DESTINATION lib/warmstart)
endif()
install(TARGETS warmstart warmstart_cpu warmstart_blas EXPORT warmstart ARCHIVE DESTINATION lib)
install(DIRECTORY host/include/warmstart DESTINATION include)
install(EXPORT warmstart NAMESPACE warmstart:: FILE warmstart-targets.cmake DESTINATION lib/cmake/warmstart)
write_basic_package_version_file(warmstart-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/warmstart-config.cmake ${PROJECT_BINARY_DIR}/warmstart-config-version.cmake
        DESTINATION lib/cmake/warmstart)
install(FILES LICENSE DESTINATION share/doc/warmstart)
