add_library(warmstart_cpu STATIC
  cpu/backend.cpp cpu/blas.cpp cpu/chunk.cpp cpu/random.cpp cpu/relu.cpp cpu/sobol.cpp
  cpu/tiles.cpp)
target_include_directories(warmstart_cpu SYSTEM PRIVATE ${BOOST_INCLUDE})
target_include_directories(warmstart_cpu PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(warmstart_cpu PRIVATE hwy::hwy OpenMP::OpenMP_CXX warmstart_blas)
# Lanes are members of a struct, which rules out vectors of unknown size; Arm uses NEON. SSSE3 is not
# worth its compile time.
set(skipped_targets HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)
target_compile_definitions(warmstart_cpu PRIVATE "HWY_DISABLED_TARGETS=(${skipped_targets})")
if(WARMSTART_NATIVE)
  # The other files run anywhere, so that another processor gets a message.
  set_property(SOURCE cpu/chunk.cpp cpu/tiles.cpp APPEND PROPERTY COMPILE_OPTIONS
               -march=native -DHWY_COMPILE_ONLY_STATIC)
endif()
set_source_files_properties(cpu/chunk.cpp cpu/tiles.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(WARMSTART_SANITIZE)
  # These checks pin each of thousands of inlined temporaries in memory, and chunk.cpp then takes a
  # quarter of an hour to compile. Out-of-bounds accesses and overflow are still caught.
  set_property(SOURCE cpu/chunk.cpp cpu/tiles.cpp APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize-address-use-after-scope
               -fno-sanitize=alignment,pointer-overflow)
endif()

# A module, loaded at run time, so that the program starts where no CUDA library is installed.
if(WARMSTART_HAS_CUDA)
  add_library(warmstart-cuda MODULE
    cuda/backend.cu cuda/curvature.cu cuda/fused.cu cuda/moments.cu cuda/relu.cu cuda/runtime.cu
    cuda/staged.cu cuda/thin.cu)
  target_include_directories(warmstart-cuda PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(warmstart-cuda PRIVATE CUDA::cudart_static CUDA::cublas)
  # --fmad=false is -ffp-contract=off for the device. Without it ptxas fuses the subtraction in the
  # residual at d = 1, which is then not zero at the truth.
  target_compile_options(warmstart-cuda PRIVATE --expt-relaxed-constexpr --fmad=false --threads=4
                         $<$<BOOL:${WARMSTART_WERROR}>:--Werror=all-warnings>)
  target_link_options(warmstart-cuda PRIVATE LINKER:--no-undefined)
  set_target_properties(warmstart-cuda PROPERTIES CUDA_VISIBILITY_PRESET hidden UNITY_BUILD OFF)
endif()
