// The threads and the version of the BLAS library.
#pragma once

#include <string>

namespace warmstart::kernels {

/// Keeps BLAS on the calling thread while it lives. Threads inside BLAS would compete with ours,
/// and would make the order of sums depend on their number.
class SerialBlas {
 public:
  SerialBlas();
  ~SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;

 private:
  int openmp_threads_;
};

/// OpenMP's default for this thread, as it is outside any SerialBlas.
int default_threads();

/// The BLAS library's version and the kernels that it chose for this processor.
std::string blas_description();

}  // namespace warmstart::kernels
