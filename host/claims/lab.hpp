// The settings and measurements that the diffusion claims share.
#pragma once

#include <functional>

#include "host/claims/claims.hpp"
#include "host/estimate/radius.hpp"
#include "warmstart/train.hpp"

namespace warmstart::claims {

inline constexpr double kTruth = 0.12;  // every entry of the paper's A
inline constexpr double kMean = 4;
inline constexpr double kTime = 2;

/// The paper's example: D = 2, d = 1, means +-4, t = 2, and every entry of V equal to v.
Problem paper(double v, Law law = Law::kSubspace, Index dim = 2);

/// Everything by quadrature.
class Lab {
 public:
  explicit Lab(int threads) : run_{.backend = BackendChoice::kCpu, .threads = threads} {}

  [[nodiscard]] HessianResult exact(const Problem& problem, bool terms = false) const;
  [[nodiscard]] TrainResult descend(const Problem& problem, const Descent& descent) const;

  /// Descends until the gradient is within rounding of zero.
  [[nodiscard]] TrainResult minimize(const Problem& problem) const;

  /// The subspace error at the minimum. Its error is the change over the run's second half.
  [[nodiscard]] Figure error_at_minimum(const std::string& label, const Problem& problem) const;

  /// How far the verdict lasts along a direction of the basis, in units of that direction.
  [[nodiscard]] Radius radius(const Problem& problem, const Vector& direction,
                              const RadiusSearch& search) const;

 private:
  RunOptions run_;
};

Figure figure_of(const std::string& label, const Interval& interval,
                 const std::string& published = "");

/// For D = 2 and d = 1: E f(x), by a plain Riemann sum. The error is the change with a finer step.
Figure expectation(const std::string& label, const Problem& problem,
                   const std::function<double(const Eigen::Vector2d&)>& f);

/// The least eigenvalue of Y Y', where Y = g I + J x V' is the Jacobian of V g when d = 1. The
/// paper calls its mean alpha in Eq. 13 and lambda_sq in Eq. 27.
Figure mean_least_eigenvalue(const std::string& label, const Problem& problem);

// What a bad and a good pretrained model do, and the tables of eigenvalues.
Claim wrong_means_move_the_minimum(const Lab& lab);
Claim error_grows_with_the_means(const Lab& lab);
Claim gradient_is_small_near_zero(const Lab& lab);
Claim error_from_means_and_points(const Lab& lab);
Claim joint_descent_stops_short(const Lab& lab);
Claim squared_and_cross_terms(const Lab& lab);
Claim convex_segment(const Lab& lab);
Claim linear_convergence(const Lab& lab);
Claim curvature_fades_with_time(const Lab& lab);
Claim convex_radius_for_many_modes(const Lab& lab);
Claim table_2(const Lab& lab);
Claim table_3(const Lab& lab);
Claim table_4(const Lab& lab);

}  // namespace warmstart::claims
