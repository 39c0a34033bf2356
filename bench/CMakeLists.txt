find_package(benchmark REQUIRED)
add_executable(warmstart-bench main.cpp)
target_link_libraries(warmstart-bench PRIVATE warmstart warmstart_cpu warmstart_blas fmt::fmt
                      OpenMP::OpenMP_CXX benchmark::benchmark)
if(WARMSTART_HAS_CUDA)
  add_dependencies(warmstart-bench warmstart-cuda)
endif()
