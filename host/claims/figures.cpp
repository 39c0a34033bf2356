#include "host/claims/figures.hpp"

#include <boost/math/statistics/linear_regression.hpp>
#include <cmath>

namespace warmstart::claims {

Figure fitted_power(const std::string& label, const std::vector<double>& x,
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

}  // namespace warmstart::claims
