# Gives the target warmstart::warmstart, and warmstart_CUDA_MODULE if that was built.
include(CMakeFindDependencyMacro)
find_dependency(OpenMP COMPONENTS CXX)
find_dependency(Eigen3 NO_MODULE)
find_dependency(fmt)
find_dependency(hwy)
include(${CMAKE_CURRENT_LIST_DIR}/warmstart-targets.cmake)

get_filename_component(_module ${CMAKE_CURRENT_LIST_DIR}/../../warmstart/libwarmstart-cuda.so ABSOLUTE)
if(EXISTS ${_module})
  set(warmstart_CUDA_MODULE ${_module})
endif()
unset(_module)
