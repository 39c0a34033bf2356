#include "host/models/mixture/control/control.hpp"

#include <algorithm>

#include "host/models/mixture/score.hpp"
#include "host/models/score/importance.hpp"

namespace warmstart {
namespace {

/// How much finer than quadrature's first rule over t the control's rule is.
constexpr double kRuleGrowth = 2;

/// Centres at once, which bounds the memory for many modes.
constexpr Index kCentreBlock = 1024;

/// For each centre, the mode that explains most of it at the earliest time.
std::vector<Index> nearest_in(const SampledProblem& sampled, const Model& mixture) {
  const Posterior posterior(mixture);
  const Level level = Level::at(sampled.job.t_low);
  std::vector<Index> nearest;
  if (!sampled.job.shape.data.by_mode) {
    const Matrix z = level.decay * centres_in(sampled, mixture.basis);
    for (Index first = 0; first < z.cols(); first += kCentreBlock) {
      const Matrix logits =
          posterior.logits(z.middleCols(first, std::min(kCentreBlock, z.cols() - first)), level);
      for (const auto& column : logits.colwise()) column.maxCoeff(&nearest.emplace_back());
    }
    return nearest;
  }
  // Modes of a union may differ in their covariances alone, so points around the mean decide.
  const Matrix map = inner(mixture.basis, sampled.data_basis);
  for (const Frame& frame : sampled.data_frames) {
    const auto width = static_cast<double>(frame.part.width);
    const Matrix steps = (width * frame.variances).cwiseSqrt().asDiagonal();
    const Matrix latents = frame.axes * (beside(steps, -steps).colwise() + frame.mean);
    const Matrix z = level.decay * map.middleCols(frame.part.column, frame.part.width) * latents;
    posterior.weights(z, level).rowwise().sum().maxCoeff(&nearest.emplace_back());
  }
  return nearest;
}

}  // namespace

std::vector<double> nearest_modes(const SampledProblem& sampled) {
  const std::vector<Index> model = nearest_in(sampled, sampled.model);
  const std::vector<Index> teacher = sampled.job.shape.teacher_modes > 0
                                         ? nearest_in(sampled, sampled.truth)
                                         : std::vector<Index>(model.size());
  std::vector<double> modes;
  for (std::size_t j = 0; j < model.size(); ++j)
    modes.insert(modes.end(), {static_cast<double>(model[j]), static_cast<double>(teacher[j])});
  return modes;
}

std::vector<TimeNode> control_rule(const kernels::Job& job) {
  const std::vector<kernels::TimeCell>& cells = job.importance.times;
  if (cells.empty()) return time_rule(job, kRuleGrowth);
  kernels::Job span;
  span.times = {job.times.kind, job.times.log_mean, job.times.log_deviation};
  span.weight = job.weight;
  std::vector<TimeNode> nodes;
  // One rule serves all the cells in a row that have the same share, or the same listed time.
  for (auto cell = cells.begin(); cell != cells.end();) {
    const kernels::TimeCell first = *cell;
    const bool listed = job.times.kind == kernels::TimeLaw::kListed;
    double mass = 0;
    span.t_low = first.t_low;
    for (; cell != cells.end() &&
           (listed ? cell->t_low == first.t_low : cell->control == first.control);
         ++cell) {
      mass += cell->mass;
      span.t_high = cell->t_high;
    }
    if (first.control == 0) continue;
    for (const auto& [t, weight] : time_rule(span, kRuleGrowth))
      nodes.push_back({t, weight * mass * first.control});
  }
  return nodes;
}

double control_mean_work(const SampledProblem& sampled) {
  kernels::Shape shape = sampled.job.shape;
  const double dim = shape.dim;
  const auto centres = static_cast<double>(centres_of(sampled.job).cols());
  const double spread = std::min<double>(centres, 2.0 * shape.centre_width() * shape.modes);
  if (shape.simple()) {
    const double columns = spread + (shape.hessian ? dim : 4.0 * shape.latent);
    return 30 * columns * dim * (shape.hessian ? dim + shape.latent : shape.latent);
  }
  // In float64, and with about two rules over t.
  const double groups = std::min<double>(centres, std::max(shape.modes, shape.data.modes));
  const auto nodes = static_cast<double>(time_rule(sampled.job, kRuleGrowth).size());
  shape.control = false;
  return 8 * nodes * (groups * shape.normals() + spread) * kernels::work_per_sample(shape);
}

void set_estimator(SampledProblem& sampled, kernels::Control control,
                   kernels::Importance importance) {
  sampled.job.control = std::move(control);
  sampled.job.importance = std::move(importance);
  sampled.control_mean.reset();
  if (sampled.job.control.any())
    sampled.control_mean =
        sampled.general() ? union_control_mean(sampled) : simple_control_mean(sampled);
}

}  // namespace warmstart
