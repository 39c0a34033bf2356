# Everything that ./dev needs, without root:
#   conda env create -f environment.yml && conda activate warmstart && ./dev test
# For the GPU back end, also put the cluster's CUDA Toolkit on the PATH; likewise its MPI.
# conda-forge has no libcsv, so the first build downloads its source: see cmake/libcsv.cmake.
name: warmstart
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=13
  - cmake>=3.25
  - ninja
  - python>=3.11
  - eigen=3.4
  - openblas
  - libhwy
  - libboost-headers
  - zlib
  - libzip
  - libpng
  - fmt
  - cli11
  - tomlplusplus
  - nlohmann_json
  - gtest
  - gmock
  - rapidcheck
  - benchmark
