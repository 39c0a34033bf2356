#include "host/estimate/lanczos.hpp"

#include <Spectra/SymEigsSolver.h>

#include "host/estimate/machine.hpp"

namespace warmstart {
namespace {

/// Spectra's tests of convergence and breakdown are absolute, so it gets a matrix of size near 1.
struct ScaledOperator {
  using Scalar = double;

  [[nodiscard]] Index rows() const { return size; }
  [[nodiscard]] Index cols() const { return size; }
  void perform_op(const double* in, double* out) const {
    Vector::Map(out, size) = apply(Vector::Map(in, size)) / scale;
  }

  Index size;
  const Operator& apply;
  double scale;
};

}  // namespace

double symmetric_norm(Index size, const Operator& apply, const std::function<Matrix()>& dense) {
  if (size > 128) {
    const Vector probe = Vector::LinSpaced(size, 1, static_cast<double>(size)).array().sin();
    ScaledOperator scaled{size, apply, apply(probe.normalized()).blueNorm()};
    if (scaled.scale > 0) {
      Spectra::SymEigsSolver<ScaledOperator> solver(scaled, 1, 24);
      solver.init();
      solver.compute(Spectra::SortRule::LargestMagn, 300, 1e-11);
      if (solver.info() == Spectra::CompInfo::Successful) {
        return scaled.scale * std::abs(solver.eigenvalues()(0));
      }
    }
  }
  require_memory(16.0 * static_cast<double>(size * size), "lower the dimension");
  return eigenvalues(dense()).cwiseAbs().maxCoeff();
}

double symmetric_norm(const Matrix& m) {
  return symmetric_norm(
      m.rows(), [&](const Vector& v) -> Vector { return m * v; }, [&] { return m; });
}

}  // namespace warmstart
