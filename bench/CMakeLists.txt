find_package(benchmark REQUIRED)
add_executable(warmstart-bench main.cpp peak.cpp)
target_link_libraries(warmstart-bench
  PRIVATE warmstart warmstart_cpu fmt::fmt benchmark::benchmark hwy::hwy OpenMP::OpenMP_CXX)
get_target_property(highway_targets warmstart_cpu COMPILE_DEFINITIONS)
set_source_files_properties(peak.cpp PROPERTIES
  COMPILE_DEFINITIONS "${highway_targets}" SKIP_UNITY_BUILD_INCLUSION ON)
if(WARMSTART_HAS_CUDA)
  add_dependencies(warmstart-bench warmstart-cuda)
endif()
