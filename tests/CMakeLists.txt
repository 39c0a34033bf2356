find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS support/*.cpp *_test.cpp)
add_executable(warmstart-tests ${test_sources})
target_link_libraries(warmstart-tests PRIVATE warmstart_commands GTest::gmock_main rapidcheck
                      ZLIB::ZLIB OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/data ${PROJECT_BINARY_DIR}/test-data SYMBOLIC)
# Most of this code's cost is compiling it; the reference's loops are the exception.
target_compile_options(warmstart-tests PRIVATE -O1)
set_target_properties(warmstart-tests PROPERTIES UNITY_BUILD ON)
add_dependencies(warmstart-tests warmstart-with-cuda)

# The tests pass Open MPI's own flags.
set(mpirun "")
if(TARGET warmstart-mpi)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE mpi_version ERROR_QUIET)
  if(mpi_version MATCHES "Open ?(MPI|RTE)")
    set(mpirun ${MPIEXEC_EXECUTABLE})
  endif()
endif()
target_compile_definitions(warmstart-tests PRIVATE TEST_MPIRUN="${mpirun}")

# The CUDA back end's source on the CPU. It needs the toolkit's headers, and no device.
if(WARMSTART_HAS_CUDA)
  add_library(warmstart-emulator MODULE emulator/libraries.cpp emulator/module.cpp emulator/warps.cpp)
  target_include_directories(warmstart-emulator PRIVATE emulator ${PROJECT_SOURCE_DIR})
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE thrust_directories)
  target_include_directories(warmstart-emulator SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} ${thrust_directories})
  target_compile_definitions(warmstart-emulator PRIVATE
    THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  target_compile_options(warmstart-emulator PRIVATE -O2 -fno-strict-aliasing)
  target_link_libraries(warmstart-emulator PRIVATE warmstart_blas)
  target_link_options(warmstart-emulator PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic)
  set_target_properties(warmstart-emulator PROPERTIES CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF)
  add_dependencies(warmstart-tests warmstart-emulator)
endif()

# Listed when the tests run, because the instruction sets depend on the machine.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS slow.txt)
file(STRINGS slow.txt slow REGEX "^[^#]")
list(JOIN slow : slow)
set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
gtest_discover_tests(warmstart-tests ${discovery} TEST_FILTER "-${slow}")
gtest_discover_tests(warmstart-tests ${discovery} TEST_FILTER "${slow}" PROPERTIES LABELS slow)

if(WARMSTART_PYTHON)
  file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS python_tests)
    cmake_path(GET file STEM name)
    add_test(NAME Python.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
             COMMAND ${Python_EXECUTABLE} -m pytest -q -o pythonpath=${PROJECT_BINARY_DIR}/python ${file})
    # The longest tests start first, so that none runs on alone at the end.
    set_tests_properties(Python.${name} PROPERTIES LABELS "python;slow" COST 1000)
  endforeach()
endif()

if(WARMSTART_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Under the sanitizers, GCC raises this falsely inside <regex>. The ordinary build still has it.
  target_compile_options(warmstart-tests PRIVATE -Wno-maybe-uninitialized)
endif()
