file(GLOB example_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${example_files})
foreach(file IN LISTS example_files)
  cmake_path(GET file STEM name)
  file(READ ${file} text)
  string(APPEND EXAMPLE_ENTRIES "\n{\"${name}\", R\"toml(${text})toml\"},")
endforeach()
configure_file(config/examples.cpp.in examples.cpp @ONLY)

# Every source file in a folder is built, so a new command or model needs no line here.
function(sources_in variable)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  list(FILTER files EXCLUDE REGEX /runtime/mpi.cpp$)
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

sources_in(library_sources numerics runtime estimate training finetune models)
# What reads a model from a file stands in its family's folder, and is no part of the C++ library.
set(model_keys_sources ${library_sources})
list(FILTER model_keys_sources INCLUDE REGEX /keys/[^/]*$)
list(REMOVE_ITEM library_sources ${model_keys_sources})
add_library(warmstart STATIC ${library_sources})
add_library(warmstart::warmstart ALIAS warmstart)
target_include_directories(warmstart PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:include>)
target_include_directories(warmstart SYSTEM PRIVATE ${BOOST_INCLUDE})
target_compile_features(warmstart PUBLIC cxx_std_20)
# Eigen's allocator follows the compiler's flags unless its alignment is fixed, and a caller built
# with other flags frees our matrices.
target_compile_definitions(warmstart PUBLIC EIGEN_MAX_ALIGN_BYTES=64 EIGEN_DONT_PARALLELIZE
                           PRIVATE WARMSTART_VERSION="${PROJECT_VERSION}"
                                   WARMSTART_CUDA_MAJOR="${CUDAToolkit_VERSION_MAJOR}"
                                   WARMSTART_MODULE_FOLDER="../lib/warmstart")
target_link_libraries(warmstart PUBLIC Eigen3::Eigen
                      PRIVATE warmstart_cpu warmstart_blas fmt::fmt OpenMP::OpenMP_CXX
                              ${CMAKE_DL_LIBS})

sources_in(command_sources io render config claims run view commands)
add_library(warmstart_commands STATIC ${command_sources} ${model_keys_sources}
            ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp)
target_include_directories(warmstart_commands SYSTEM PRIVATE ${BOOST_INCLUDE})
target_compile_definitions(warmstart_commands PRIVATE
  WARMSTART_BUILD="$<CONFIG>, ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_link_libraries(warmstart_commands
  PUBLIC warmstart warmstart_cpu fmt::fmt tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json
  PRIVATE ZLIB::ZLIB PNG::PNG warmstart_zip warmstart_csv OpenMP::OpenMP_CXX)

sources_in(cli_sources cli)
add_executable(warmstart_cli ${cli_sources})
set_target_properties(warmstart_cli PROPERTIES OUTPUT_NAME warmstart)
target_link_libraries(warmstart_cli PRIVATE warmstart_commands CLI11::CLI11)

# Eigen, TOML and JSON are most of the compile time, so files share translation units. The two outer
# layers do no heavy arithmetic, and the library leaves its own to BLAS and the kernels.
set_target_properties(warmstart warmstart_commands warmstart_cli PROPERTIES UNITY_BUILD ON)
target_compile_options(warmstart PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${WARMSTART_SANITIZE}>>>:-O2>)
foreach(target warmstart_commands warmstart_cli)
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
  add_library(warmstart-mpi MODULE runtime/mpi.cpp)
  target_include_directories(warmstart-mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(warmstart-mpi PRIVATE MPI::MPI_CXX)
  set_target_properties(warmstart-mpi PROPERTIES CXX_VISIBILITY_PRESET hidden)
  add_dependencies(warmstart_cli warmstart-mpi)
endif()
