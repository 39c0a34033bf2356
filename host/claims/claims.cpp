#include "host/claims/claims.hpp"

#include <array>
#include <boost/math/statistics/linear_regression.hpp>
#include <cmath>

#include "host/claims/lab.hpp"
#include "host/claims/teachers.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

template <class Checks, class Argument>
std::vector<Claim> check_all(const Checks& checks, const Argument& argument,
                             const RunOptions& run) {
  const kernels::SerialBlas serial;
  std::vector<Claim> results;
  for (const auto check : checks) {
    if (run.progress) run.progress("claims", static_cast<double>(results.size()) / checks.size());
    results.push_back(check(argument));
  }
  return results;
}

}  // namespace

Figure claims::fitted_power(const std::string& label, const std::vector<double>& x,
                            const std::vector<Figure>& values) {
  std::vector<double> logs(x.size());
  std::ranges::transform(x, logs.begin(), [](double at) { return std::log(at); });
  Figure power{label, "", 0, 0};
  for (std::size_t i = 0; i < x.size(); ++i) {
    // The slope is linear in the values, so each has a weight, which also carries its error.
    std::vector<double> unit(x.size());
    unit[i] = 1;
    const double weight = boost::math::statistics::simple_ordinary_least_squares(logs, unit).second;
    power.value += weight * std::log(values[i].value);
    power.error = std::hypot(power.error, weight * values[i].error / values[i].value);
  }
  return power;
}

std::vector<Claim> diffusion_claims(const RunOptions& run) {
  using namespace claims;
  return check_all(std::array{wrong_means_move_the_minimum, error_grows_with_the_means,
                              gradient_is_small_near_zero, squared_and_cross_terms, convex_segment,
                              linear_convergence, curvature_fades_with_time,
                              error_from_means_and_points, table_2, table_3, table_4,
                              joint_descent_stops_short, convex_radius_for_many_modes},
                   Lab(run.threads), run);
}

std::vector<Claim> finetuning_claims(const RunOptions& run) {
  using namespace claims;
  return check_all(
      std::array{linear_limit, linear_bound, covariance_concentrates, flow_keeps_balance,
                 deep_limit, depth_removes_scale, depth_bound, frozen_layers_keep_the_direction,
                 relu_converges, kernel_nears_its_limit, spectrum_predicts_the_residual,
                 movement_is_the_complexity, relu_risk_bound, linear_residuals_are_simple,
                 pretraining_leaves_a_linear_residual, crossover},
      resolve_threads(run.threads), run);
}

}  // namespace warmstart
