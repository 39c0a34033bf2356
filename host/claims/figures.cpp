#include "host/claims/figures.hpp"

#include <cmath>

namespace warmstart::claims {

Figure fitted_power(const std::string& label, const std::vector<double>& x,
                    const std::vector<Figure>& values) {
  Eigen::ArrayXd centred = Eigen::Map<const Eigen::ArrayXd>(x.data(), std::ssize(x)).log();
  centred -= centred.mean();
  centred /= centred.square().sum();
  Figure power{label, "", 0, 0};
  for (Index i = 0; i < centred.size(); ++i) {
    power.value += centred(i) * std::log(values[i].value);
    power.error = std::hypot(power.error, centred(i) * values[i].error / values[i].value);
  }
  return power;
}

bool clearly_above(const Figure& a, const Figure& b) {
  return a.value - b.value > 3 * (a.error + b.error);
}

}  // namespace warmstart::claims
