cmake_minimum_required(VERSION 3.25)
project(smallest LANGUAGES CXX)

find_package(warmstart REQUIRED)
foreach(program smallest own_model)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE warmstart::warmstart)
endforeach()

# A program finds the GPU back end beside itself.
if(warmstart_CUDA_MODULE)
  file(COPY ${warmstart_CUDA_MODULE} DESTINATION ${PROJECT_BINARY_DIR})
endif()
