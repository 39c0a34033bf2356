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
  diffusion/landscape.cpp
  diffusion/matrix_free.cpp
  diffusion/operator.cpp
  diffusion/quadrature.cpp
  diffusion/reduction.cpp
  diffusion/rounding.cpp
  diffusion/sample.cpp
  diffusion/validate.cpp
  diffusion/warnings.cpp
  estimate/archive.cpp
  estimate/aside.cpp
  estimate/batches.cpp
  estimate/lanczos.cpp
  estimate/linalg.cpp
  estimate/machine.cpp
  estimate/random.cpp
  estimate/session.cpp
  estimate/shared_sums.cpp
  estimate/spectrum.cpp
  estimate/statistics.cpp
  estimate/stopping.cpp
  estimate/team.cpp
  finetune/covariance.cpp
  finetune/linear.cpp
  finetune/networks.cpp
  finetune/ntk.cpp
  finetune/pairs.cpp
  finetune/relu.cpp
  finetune/task.cpp
  training/ending.cpp
  training/measures.cpp
  training/objective.cpp
  training/saved.cpp
  training/stepper.cpp
  training/train.cpp
  training/worst_direction.cpp)
add_library(warmstart::warmstart ALIAS warmstart)
target_include_directories(warmstart PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:include>)
target_compile_features(warmstart PUBLIC cxx_std_20)
# Eigen's allocator follows the compiler's flags unless its alignment is fixed, and a caller built
# with other flags frees our matrices.
target_compile_definitions(warmstart PUBLIC EIGEN_MAX_ALIGN_BYTES=64 EIGEN_DONT_PARALLELIZE
                           PRIVATE WARMSTART_VERSION="${PROJECT_VERSION}"
                                   WARMSTART_MODULE_FOLDER="../lib/warmstart")
target_link_libraries(warmstart PUBLIC Eigen3::Eigen
                      PRIVATE warmstart_cpu warmstart_blas fmt::fmt OpenMP::OpenMP_CXX
                              $<BUILD_INTERFACE:Spectra::Spectra> ${CMAKE_DL_LIBS})

add_library(warmstart_experiment STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp
  claims/bad_start.cpp
  claims/claims.cpp
  claims/deep.cpp
  claims/figures.cpp
  claims/good_start.cpp
  claims/lab.cpp
  claims/linear.cpp
  claims/relu.cpp
  claims/tables.cpp
  experiment/checkpoint.cpp
  experiment/claims_command.cpp
  experiment/config.cpp
  experiment/curve.cpp
  experiment/doctor.cpp
  experiment/finetune_command.cpp
  experiment/finetune_config.cpp
  experiment/grid.cpp
  experiment/hessian_command.cpp
  experiment/job.cpp
  experiment/landscape_command.cpp
  experiment/linear_run.cpp
  experiment/matrix_config.cpp
  experiment/pairs_command.cpp
  experiment/problem_config.cpp
  experiment/progress.cpp
  experiment/relu_run.cpp
  experiment/report.cpp
  experiment/run_folder.cpp
  experiment/sample_command.cpp
  experiment/sample_config.cpp
  experiment/sweep.cpp
  experiment/sweep_table.cpp
  experiment/task_config.cpp
  experiment/train_command.cpp
  experiment/train_config.cpp
  experiment/train_runs.cpp
  io/array.cpp
  io/files.cpp
  io/npy.cpp
  io/npz.cpp
  io/png.cpp
  io/text.cpp
  pages/finetune_page.cpp
  pages/hessian_page.cpp
  pages/pages.cpp
  pages/parts.cpp
  pages/sweep_page.cpp
  pages/train_page.cpp
  report/canvas.cpp
  report/cell.cpp
  report/heat_map.cpp
  report/page.cpp
  report/plot.cpp
  report/scale.cpp
  report/table.cpp)
target_compile_definitions(warmstart_experiment PRIVATE
  WARMSTART_BUILD="$<CONFIG>, ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_link_libraries(warmstart_experiment
  PUBLIC warmstart warmstart_cpu fmt::fmt tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json
  PRIVATE ZLIB::ZLIB PNG::PNG warmstart_zip OpenMP::OpenMP_CXX)

add_executable(warmstart_cli
  cli/commands.cpp
  cli/finetune_summary.cpp
  cli/main.cpp
  cli/numbers.cpp
  cli/progress.cpp
  cli/signals.cpp
  cli/summary.cpp
  cli/sweep_summary.cpp)
set_target_properties(warmstart_cli PROPERTIES OUTPUT_NAME warmstart)
target_link_libraries(warmstart_cli PRIVATE warmstart_experiment CLI11::CLI11)

# Parsing Eigen, TOML and JSON is most of the compile time, so files share translation units. The two
# outer layers do no heavy arithmetic.
if(NOT CMAKE_UNITY_BUILD)
  set_target_properties(warmstart warmstart_experiment warmstart_cli
                        PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)
endif()
foreach(target warmstart_experiment warmstart_cli)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endforeach()

# warmstart_cli alone leaves out the CUDA module, which a machine without a driver cannot use.
add_custom_target(warmstart-with-cuda)
add_dependencies(warmstart-with-cuda warmstart_cli)
if(WARMSTART_HAS_CUDA)
  add_dependencies(warmstart-with-cuda warmstart-cuda)
endif()

# A module, like the CUDA back end: a program linked to MPI takes 0.4 s to start.
if(MPI_CXX_FOUND)
  add_library(warmstart-mpi MODULE estimate/mpi.cpp)
  target_include_directories(warmstart-mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(warmstart-mpi PRIVATE MPI::MPI_CXX)
  set_target_properties(warmstart-mpi PROPERTIES CXX_VISIBILITY_PRESET hidden)
  add_dependencies(warmstart_cli warmstart-mpi)
endif()
