// What the rest of the program needs to know of OpenBLAS.
#include <cblas.h>
#include <omp.h>

#include <mutex>

#include "kernels/blas.hpp"

namespace warmstart::kernels {

namespace {

/// The setting is the process's, and callers' threads may overlap, so the last to leave puts it
/// back.
std::mutex serial_mutex;
int serial_users = 0;
int blas_threads = 1;

thread_local int nested = 0;
thread_local int threads_outside = 0;

}  // namespace

// An OpenBLAS built on OpenMP follows OpenMP's default, so both are set and both are put back.
SerialBlas::SerialBlas() : openmp_threads_(omp_get_max_threads()) {
  if (nested++ == 0) threads_outside = openmp_threads_;
  const std::scoped_lock lock(serial_mutex);
  if (serial_users++ == 0) blas_threads = openblas_get_num_threads();
  openblas_set_num_threads(1);
  omp_set_num_threads(1);
}

SerialBlas::~SerialBlas() {
  --nested;
  const std::scoped_lock lock(serial_mutex);
  if (--serial_users == 0) openblas_set_num_threads(blas_threads);
  omp_set_num_threads(openmp_threads_);
}

int default_threads() { return nested > 0 ? threads_outside : omp_get_max_threads(); }

std::string blas_description() {
  const std::string config = openblas_get_config();  // "OpenBLAS 0.3.21 DYNAMIC_ARCH ..."
  return config.substr(0, config.find(' ', config.find(' ') + 1)) + ", " + openblas_get_corename() +
         " kernels";
}

}  // namespace warmstart::kernels
