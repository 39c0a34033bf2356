// Converts a job into the constants that the formulas read, in the working precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/math/plan.hpp"

namespace warmstart::kernels {

/// Where each of these probabilities starts its share of 2^32. Those of 0 are left out.
inline std::vector<std::uint32_t> thresholds_of(const std::vector<double>& probabilities) {
  std::vector<std::uint32_t> thresholds;
  double before = 0;
  for (const double probability : probabilities) {
    if (probability == 0) continue;
    thresholds.push_back(static_cast<std::uint32_t>(std::min(before * 0x1p32, 0x1p32 - 1)));
    before += probability;
  }
  return thresholds;
}

/// The last job's centres in the working precision. Those of weight 0 are left out.
template <class T>
class PackedCentres {
 public:
  /// Returns whether anything changed.
  bool update(const Job& job) {
    if (source_ == job.centres) return false;
    source_.reset();
    values.clear();
    const std::vector<double>& weights = job.centres->weights;
    thresholds = thresholds_of(weights);
    const std::size_t width = job.shape.centre_width();
    values.reserve(job.centres->values.size());
    for (std::size_t k = 0; k < job.centres->values.size() / width; ++k) {
      if (!weights.empty() && weights[k] == 0) continue;
      const double* row = job.centres->values.data() + k * width;
      values.insert(values.end(), row, row + width);
    }
    count_ = values.size() / width;
    if (!weights.empty() && std::ranges::count(weights, std::ranges::max(weights)) == count_) {
      thresholds.clear();
    }
    source_ = job.centres;
    return true;
  }

  /// Given where the kernel finds the two vectors.
  CentreTable<T> table(const T* values_at, const std::uint32_t* thresholds_at) const {
    return {values_at, thresholds.empty() ? nullptr : thresholds_at, count_};
  }

  std::vector<T> values;
  std::vector<std::uint32_t> thresholds;  // empty for equal weights

 private:
  std::shared_ptr<const Centres> source_;  // held, so that its address cannot be used again
  std::uint32_t count_ = 0;
};

template <class T>
class Tables {
 public:
  /// The plan may have room for more modes than the job has; the spare ones get weight 0.
  Tables(const Job& job, const Plan& plan)
      : constants(plan.slots.size),
        draws(job.draws.begin(), job.draws.end()),
        thresholds(thresholds_of(job.importance.centres)) {
    const int d = job.shape.latent;
    std::copy(job.basis.begin(), job.basis.end(), constants.begin() + plan.slots.basis);
    std::copy(job.data_basis.begin(), job.data_basis.end(),
              constants.begin() + plan.slots.data_basis);
    for (int a = 0; a < d; ++a) {
      for (int b = 0; b < d; ++b) {
        double sum = 0;
        for (int i = 0; i < job.shape.dim; ++i) sum += job.basis[i * d + a] * job.basis[i * d + b];
        constants[plan.slots.gram + a * d + b] = static_cast<T>(sum);
      }
    }
    std::copy(job.direction.begin(), job.direction.begin() + Slots::direction_size(job.shape),
              constants.begin() + plan.slots.direction);
    if (job.shape.simple()) {
      pack_mixture(job.model, plan.slots.model, d);
      pack_mixture(job.teacher, plan.slots.teacher, d);
      if (job.shape.tangent) pack_shifts(job, plan.slots);
    } else {
      pack_union(job.model, plan.slots.parts);
      pack_union(job.teacher, plan.slots.data);
    }
    settings_.control_loss = static_cast<T>(job.control.loss);
    settings_.control_gradient = static_cast<T>(job.control.gradient);
    settings_.control_curvature = static_cast<T>(job.control.curvature);

    const double decay = std::exp(-job.t_low);
    const double c = 1 / std::expm1(2 * job.t_low);
    settings_.t_low = static_cast<T>(job.t_low);
    settings_.t_width = static_cast<T>(job.t_high - job.t_low);
    settings_.decay = static_cast<T>(decay);
    settings_.sigma = static_cast<T>(std::sqrt(-std::expm1(-2 * job.t_low)));
    settings_.c = static_cast<T>(c);
    settings_.time_varies = job.t_high > job.t_low;
    pack_times(job);
    if (job.shape.control || !thresholds.empty()) pack_notes(job);
    settings_.finite = job.finite;
    settings_.subspace_law = job.subspace_law;
    settings_.denoising = job.shape.teacher_modes == 0;
    settings_.drop_residual = job.drop_residual;

    settings_.draw_count = draws.size() / job.shape.draw_width();
    settings_.seed = job.seed;
    settings_.sobol_shift = job.sobol_shift;
  }

  /// The settings, given where the kernel finds the centres, the last three vectors below and any
  /// Sobol tables.
  Settings<T> settings(const CentreTable<T>& centres, const T* draws_at, const T* lookups_at,
                       const std::uint32_t* thresholds_at, const std::uint32_t* sobol_at) const {
    Settings<T> result = settings_;
    result.centres = centres;
    if (!thresholds.empty()) result.centres.thresholds = thresholds_at;
    result.draws = draws.empty() ? nullptr : draws_at;
    result.cells.values = lookups_at;
    const std::size_t cells = std::size_t{result.cells.count} * CellLayout::size;
    result.notes = lookups.size() > cells ? lookups_at + cells : nullptr;
    result.sobol = sobol_at;
    return result;
  }

  std::vector<T> constants;
  std::vector<T> draws;
  std::vector<T> lookups;                 // the cells of t, and then the notes on the centres
  std::vector<std::uint32_t> thresholds;  // if not empty, in place of the centres' own

 private:
  /// Stands for log 0. It is finite, so that differences of logits are never NaN.
  static constexpr T kNever = -1e30F;

  void pack_times(const Job& job) {
    const TimeLaw& law = job.times;
    const TimeWeight<double>& weight = job.weight;
    settings_.plain = !job.draws.empty() || (law.kind == TimeLaw::kUniform && !weight.varies());
    if (!job.draws.empty()) return;
    settings_.fixed_weight = static_cast<T>(weight.at(job.t_low));
    settings_.weight = {static_cast<T>(weight.variance), static_cast<T>(weight.late_variance),
                        static_cast<T>(weight.late), static_cast<T>(weight.late_cross)};
    settings_.time_law = law.kind;
    double start = job.t_low;
    double width = job.t_high - job.t_low;
    if (law.kind == TimeLaw::kLogUniform) {
      start = std::log(job.t_low);
      width = std::log(job.t_high / job.t_low);
    } else if (law.kind == TimeLaw::kLogNormal) {
      const TimeLaw::Cut cut = law.cut(job.t_low, job.t_high);
      start = cut.before;
      width = cut.inside;
      settings_.log_mean = static_cast<T>(law.log_mean);
      settings_.log_deviation = static_cast<T>(cut.deviation);
      settings_.log_low = static_cast<T>(TimeLaw::log_noise(job.t_low));
      settings_.log_high = static_cast<T>(TimeLaw::log_noise(job.t_high));
    }
    settings_.t_low = static_cast<T>(start);
    settings_.t_width = static_cast<T>(width);

    for (const TimeCell& cell : job.importance.times) {
      if (law.kind == TimeLaw::kListed) {
        add_cell(TimeLaw::log_noise(cell.t_low), 0, cell.ratio, cell.control);
      } else {
        add_cell(start + cell.first * width, cell.mass * width, cell.ratio, cell.control);
      }
    }
    if (!job.importance.times.empty()) return;
    for (const double t : law.listed) add_cell(TimeLaw::log_noise(t), 0, 1, 1);
  }

  void add_cell(double start, double width, double ratio, double control) {
    for (const double value : {start, width, ratio, control})
      lookups.push_back(static_cast<T>(value));
    ++settings_.cells.count;
  }

  void pack_shifts(const Job& job, const Slots& slots) {
    const int d = job.shape.latent;
    for (int k = 0; k < job.shape.modes; ++k) {
      double overlap = 0;
      for (int a = 0; a < d; ++a)
        overlap +=
            job.direction[(job.shape.dim + k) * d + a] * constants[slots.model.means + k * d + a];
      constants[slots.shift_by_mean + k] = static_cast<T>(overlap);
    }
  }

  /// For the centres that PackedCentres keeps.
  void pack_notes(const Job& job) {
    const std::vector<double>& weights = job.centres->weights;
    const std::vector<double>& drawn = job.importance.centres;
    const std::size_t count = job.centres->values.size() / job.shape.centre_width();
    for (std::size_t j = 0; j < count; ++j) {
      const double weight = weights.empty() ? 1 / static_cast<double>(count) : weights[j];
      if (weight == 0) continue;
      lookups.push_back(static_cast<T>(drawn.empty() ? 1 : weight / drawn[j]));
      for (const std::size_t i : {2 * j, 2 * j + 1})
        lookups.push_back(static_cast<T>(job.shape.control ? job.control.modes[i] : 0));
    }
  }

  void pack_mixture(const Mixture& mixture, const MixtureSlots& slots, int d) {
    const int modes = static_cast<int>(mixture.weights.size());
    std::vector<double> centre(d);
    for (int k = 0; k < modes; ++k) {
      for (int a = 0; a < d; ++a) centre[a] += mixture.weights[k] * mixture.means[k * d + a];
    }
    std::copy(centre.begin(), centre.end(), constants.begin() + slots.centre);
    std::fill_n(constants.begin() + slots.log_weight, slots.modes, kNever);

    for (int k = 0; k < modes; ++k) {
      if (mixture.weights[k] == 0) continue;
      double norm = 0;
      for (int a = 0; a < d; ++a) {
        const double value = mixture.means[k * d + a] - centre[a];
        constants[slots.means + k * d + a] = static_cast<T>(value);
        norm += value * value;
      }
      constants[slots.log_weight + k] = static_cast<T>(std::log(mixture.weights[k]));
      constants[slots.half_norm + k] = static_cast<T>(norm / 2);
    }
  }

  void pack_union(const Mixture& mixture, const UnionSlots& slots) {
    const std::ptrdiff_t w = slots.width;
    for (std::ptrdiff_t k = 0; k < slots.modes; ++k) {
      T* mode = constants.data() + slots.first + k * slots.stride;
      const double weight = mixture.weights[k];
      mode[UnionSlots::window] = static_cast<T>(mixture.windows[k]);
      mode[UnionSlots::log_weight] = weight == 0 ? kNever : static_cast<T>(std::log(weight));
      std::copy_n(&mixture.frames[k * w * w], w * w, mode + slots.frame);
      for (std::ptrdiff_t i = 0; i < w; ++i) {
        const double* row = &mixture.frames[(k * w + i) * w];
        mode[UnionSlots::inside + i] = std::count(row, row + w, 0.0) < w ? 1 : 0;
        mode[slots.variances + i] = static_cast<T>(mixture.variances[k * w + i]);
        mode[slots.mean + i] = static_cast<T>(mixture.means[k * w + i]);
      }
    }
  }

  Settings<T> settings_{};
};

}  // namespace warmstart::kernels
