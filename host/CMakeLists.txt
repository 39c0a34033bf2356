file(GLOB example_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${example_files})
foreach(file IN LISTS example_files)
  cmake_path(GET file STEM name)
  file(READ ${file} text)
  string(APPEND EXAMPLE_ENTRIES "\n{\"${name}\", R\"toml(${text})toml\"},")
endforeach()
configure_file(experiment/examples.cpp.in examples.cpp @ONLY)

add_library(warmstart STATIC
  diffusion/analysis.cpp
  diffusion/assembly.cpp
  diffusion/directions.cpp
  diffusion/generate.cpp
  diffusion/hessian.cpp
  diffusion/quadrature.cpp
  diffusion/reduction.cpp
  diffusion/rounding.cpp
  diffusion/validate.cpp
  diffusion/warnings.cpp
  estimate/batches.cpp
  estimate/linalg.cpp
  estimate/machine.cpp
  estimate/spectrum.cpp)
add_library(warmstart::warmstart ALIAS warmstart)
target_include_directories(warmstart PUBLIC include)
target_compile_features(warmstart PUBLIC cxx_std_20)
# Eigen's allocator follows the compiler's flags unless its alignment is fixed, and a caller built
# with other flags frees our matrices.
target_compile_definitions(warmstart PUBLIC EIGEN_MAX_ALIGN_BYTES=64 EIGEN_DONT_PARALLELIZE
                           PRIVATE WARMSTART_VERSION="${PROJECT_VERSION}")
target_link_libraries(warmstart PUBLIC Eigen3::Eigen
                      PRIVATE warmstart_cpu warmstart_blas fmt::fmt OpenMP::OpenMP_CXX
                              ${CMAKE_DL_LIBS})

add_library(warmstart_experiment STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp
  experiment/config.cpp
  experiment/doctor.cpp
  experiment/hessian_config.cpp
  experiment/matrix_config.cpp
  experiment/results.cpp
  io/array.cpp
  io/files.cpp
  io/npy.cpp
  io/text.cpp)
target_compile_definitions(warmstart_experiment PRIVATE
  WARMSTART_BUILD="$<CONFIG>, ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_link_libraries(warmstart_experiment
  PUBLIC warmstart warmstart_cpu fmt::fmt tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json
  PRIVATE ZLIB::ZLIB)

add_executable(warmstart_cli cli/commands.cpp cli/main.cpp cli/progress.cpp cli/summary.cpp)
set_target_properties(warmstart_cli PROPERTIES OUTPUT_NAME warmstart)
target_link_libraries(warmstart_cli PRIVATE warmstart_experiment CLI11::CLI11)
if(WARMSTART_HAS_CUDA)
  add_dependencies(warmstart_cli warmstart-cuda)
endif()
