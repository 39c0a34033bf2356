find_package(benchmark REQUIRED)
add_executable(warmstart-bench main.cpp)
target_link_libraries(warmstart-bench
  PRIVATE warmstart warmstart_cpu fmt::fmt benchmark::benchmark OpenMP::OpenMP_CXX)
if(WARMSTART_HAS_CUDA)
  add_dependencies(warmstart-bench warmstart-cuda)
endif()
