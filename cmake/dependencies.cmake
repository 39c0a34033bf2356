# The libraries that the program needs. ./dev installs them on Debian and Ubuntu; environment.yml
# lists them for conda.
find_package(OpenMP REQUIRED COMPONENTS CXX)

# Every missing library is named at once, by its package on Debian and Ubuntu.
set(missing "")
macro(need_package debian name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian})
  endif()
endmacro()
macro(need_file debian kind variable)
  cmake_language(CALL find_${kind} ${variable} ${ARGN})
  if(NOT ${variable})
    list(APPEND missing ${debian})
  endif()
endmacro()

need_package(zlib1g-dev ZLIB)
need_package(libpng-dev PNG)
# Asked for 3.4, Eigen 5 would call itself incompatible.
need_package(libeigen3-dev Eigen3 NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  list(APPEND missing libeigen3-dev)
endif()
need_package(libhwy-dev hwy 1.0)
need_package(libfmt-dev fmt)
need_package(libtomlplusplus-dev tomlplusplus)
need_package(nlohmann-json3-dev nlohmann_json)
need_package(libcli11-dev CLI11)
if(WARMSTART_PYTHON)
  need_package(python3-dev Python 3.11 COMPONENTS Interpreter Development.Module)
endif()
# libzip's own CMake files ask for its command-line tools, which Debian ships apart.
need_file(libzip-dev library ZIP_LIBRARY zip)
need_file(libzip-dev path ZIP_INCLUDE zip.h)
if(DEFINED ENV{CONDA_PREFIX} AND EXISTS "$ENV{CONDA_PREFIX}/include/hwy")
  include(${CMAKE_CURRENT_LIST_DIR}/libcsv.cmake)
else()
  need_file(libcsv-dev library CSV_LIBRARY csv)
  need_file(libcsv-dev path CSV_INCLUDE csv.h)
endif()
need_file(libopenblas-dev library OPENBLAS_LIBRARY openblas)
need_file(libopenblas-dev path OPENBLAS_INCLUDE openblas_config.h PATH_SUFFIXES openblas)
need_file(liblapacke-dev path LAPACKE_INCLUDE lapacke.h HINTS ${OPENBLAS_INCLUDE})
need_file(libboost-dev path BOOST_INCLUDE boost/random/sobol.hpp)
if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "warmstart needs libraries that are missing or too old. On Debian or Ubuntu:\n"
                      "  sudo apt install ${missing}\n"
                      "Without root, use the conda environment in environment.yml.")
endif()

if(WARMSTART_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
endif()

add_library(warmstart_zip INTERFACE)
target_include_directories(warmstart_zip SYSTEM INTERFACE ${ZIP_INCLUDE})
target_link_libraries(warmstart_zip INTERFACE ${ZIP_LIBRARY})

add_library(warmstart_csv INTERFACE)
target_include_directories(warmstart_csv SYSTEM INTERFACE ${CSV_INCLUDE})
target_link_libraries(warmstart_csv INTERFACE ${CSV_LIBRARY})

add_library(warmstart_blas INTERFACE)
target_include_directories(warmstart_blas SYSTEM INTERFACE
                           "$<BUILD_INTERFACE:${OPENBLAS_INCLUDE};${LAPACKE_INCLUDE}>")
target_link_libraries(warmstart_blas INTERFACE ${OPENBLAS_LIBRARY})

# Most builds of OpenBLAS hold LAPACK's C interface. Debian ships it apart.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES ${OPENBLAS_LIBRARY})
check_cxx_source_compiles("extern \"C\" int LAPACKE_dsyevd(); int main() { return LAPACKE_dsyevd(); }"
                          OPENBLAS_HAS_LAPACKE)
unset(CMAKE_REQUIRED_LIBRARIES)
if(NOT OPENBLAS_HAS_LAPACKE)
  find_library(LAPACKE_LIBRARY lapacke REQUIRED)
  target_link_libraries(warmstart_blas INTERFACE ${LAPACKE_LIBRARY})
endif()
