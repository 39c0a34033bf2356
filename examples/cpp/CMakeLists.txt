cmake_minimum_required(VERSION 3.25)
project(smallest LANGUAGES CXX)

find_package(warmstart REQUIRED)
add_executable(smallest smallest.cpp)
target_link_libraries(smallest PRIVATE warmstart::warmstart)

# A program finds the GPU back end beside itself.
if(warmstart_CUDA_MODULE)
  file(COPY ${warmstart_CUDA_MODULE} DESTINATION ${PROJECT_BINARY_DIR})
endif()
