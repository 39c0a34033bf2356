#include "host/models/mixture/control/control.hpp"

#include <cmath>
#include <map>

#include "host/models/score/importance.hpp"
#include "host/models/score/integrand.hpp"

namespace warmstart {
namespace {

constexpr std::size_t kMostDrawValues = 1 << 22;

class UnionControlMean final : public ControlMean {
 public:
  explicit UnionControlMean(const SampledProblem& sampled) : times_(control_rule(sampled.job)) {
    const kernels::Job& job = sampled.job;
    const Vector weights = centre_weights(job);
    const auto centres = centres_of(job);
    std::map<std::array<Index, 3>, std::vector<Index>> members;
    for (Index j = 0; j < weights.size(); ++j) {
      const auto mode = [&](Index side) {
        return static_cast<Index>(job.control.modes[2 * j + side]);
      };
      // The number of a mode cannot be averaged with another's.
      if (weights(j) > 0) members[{mode(0), mode(1), job.shape.data.by_mode ? j : 0}].push_back(j);
    }
    for (const auto& [key, list] : members) {
      const double weight = weights(list).sum();
      const Vector shares = weights(list) / weight;
      const Vector mean = centres(Eigen::all, list) * shares;
      Matrix spread =
          (centres(Eigen::all, list).colwise() - mean) * shares.cwiseSqrt().asDiagonal();
      groups_.push_back(
          {key[0], key[1], weight, mean,
           list.size() > 1 ? with_fewer_columns(std::move(spread)) : Matrix(centres.rows(), 0)});
    }
  }

  [[nodiscard]] Vector of(const kernels::Job& job) const override {
    kernels::Job held = job;
    held.control = {};
    held.importance = {};
    held.sobol.clear();
    held.double_precision = true;
    const auto backend = kernels::make_cpu_backend(1);
    Vector mean = Vector::Zero(kernels::SumLayout(job.shape).size);
    for (const Group& group : groups_) add(*backend, held, group, mean);
    return job.control.curvature * mean;
  }

 private:
  /// The centres that fix the same two modes. Only their mean and their covariance count.
  struct Group {
    Index model, teacher;
    double weight;
    Vector mean;
    Matrix spread;  // a root of the covariance
  };

  /// The nodes lie at +-sqrt(n) along each of n axes, which is exact for cubics. A mixture with one
  /// mode of any weight has its posterior fixed.
  void add(kernels::Backend& backend, kernels::Job& job, const Group& group, Vector& sums) const {
    for (const auto& [mixture, mode] :
         {std::pair{&job.model, group.model}, {&job.teacher, group.teacher}}) {
      for (Index k = 0; k < std::ssize(mixture->weights); ++k)
        mixture->weights[k] = k == mode ? 1 : 0;
    }
    const Index normals = job.shape.normals();
    const Index axes = normals + group.spread.cols();
    Vector record(job.shape.draw_width());
    for (const TimeNode& time : times_) {
      for (Index i = 0; i < 2 * axes; ++i) {
        const Index axis = i / 2;
        const double step = (i % 2 == 0 ? 1 : -1) * std::sqrt(static_cast<double>(axes));
        record << time.weight * group.weight / static_cast<double>(2 * axes), time.t,
            Vector::Zero(normals), group.mean;
        if (axis < normals) {
          record(2 + axis) = step;
        } else {
          record.tail(group.mean.size()) += step * group.spread.col(axis - normals);
        }
        job.draws.insert(job.draws.end(), record.begin(), record.end());
        if (job.draws.size() >= kMostDrawValues) add_draws(backend, job, sums);
      }
    }
    add_draws(backend, job, sums);
  }

  std::vector<TimeNode> times_;
  std::vector<Group> groups_;
};

}  // namespace

std::shared_ptr<const ControlMean> union_control_mean(const SampledProblem& sampled) {
  return std::make_shared<UnionControlMean>(sampled);
}

}  // namespace warmstart
