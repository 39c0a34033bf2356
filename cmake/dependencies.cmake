# The libraries that the program needs. ./dev installs them on Debian and Ubuntu; environment.yml
# lists them for conda.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(spectra 1.0 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

if(WARMSTART_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
endif()

# libzip's own CMake files ask for its command-line tools, which Debian ships apart.
find_library(ZIP_LIBRARY zip REQUIRED)
find_path(ZIP_INCLUDE zip.h REQUIRED)
add_library(warmstart_zip INTERFACE)
target_include_directories(warmstart_zip SYSTEM INTERFACE ${ZIP_INCLUDE})
target_link_libraries(warmstart_zip INTERFACE ${ZIP_LIBRARY})

find_library(OPENBLAS_LIBRARY openblas REQUIRED)
find_path(OPENBLAS_INCLUDE openblas_config.h PATH_SUFFIXES openblas REQUIRED)
find_path(LAPACKE_INCLUDE lapacke.h HINTS ${OPENBLAS_INCLUDE} REQUIRED)
add_library(warmstart_blas INTERFACE)
target_include_directories(warmstart_blas SYSTEM INTERFACE ${OPENBLAS_INCLUDE} ${LAPACKE_INCLUDE})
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
