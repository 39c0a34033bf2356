// A sample is linear in its normals, and a rival's logit less the own mode's, u, is at most a
// quadratic in them. Along the line on which u rises fastest, the normal law gives the exact mass
// between any two values of u.
#include "host/models/mixture/estimator/probe.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "host/models/mixture/control/control.hpp"
#include "host/models/mixture/estimator/tilt.hpp"
#include "host/models/mixture/score.hpp"
#include "host/models/score/importance.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

/// The values of u that cut a line into cells. A switch adds most near 0.
constexpr std::array kLevels{-10.0, -6.0, -3.5, -2.0, -0.7, 0.7, 2.0, 4.0, 8.0};

/// Ordinary samples over all times, where a sample is cheap. Each time has at least
/// kFewestSlots.
constexpr double kSlots = 96;
constexpr double kFewestSlots = 4;
constexpr double kProbeWork = 4e6;  // in entries of the basis, over all the ordinary samples

/// The most modes that get slots or lines of their own.
constexpr Index kProbedModes = 32;

constexpr std::size_t kProbedTimes = 24;
constexpr double kSameAxis = 1e-8;

double density(double s) { return std::exp(-s * s / 2) / std::sqrt(2 * std::numbers::pi); }

double mass_above(double s) { return std::erfc(s / std::numbers::sqrt2) / 2; }

/// Times with their probabilities. Switches grow steeply with t, and curvature as t falls, so both
/// ends of the range need a node close by, as quadrature's rule has.
std::vector<TimeNode> probe_times(kernels::Job job) {
  job.weight = {};
  std::vector<TimeNode> nodes = time_rule(job, 1);
  std::ranges::sort(nodes, {}, &TimeNode::t);
  // Longer rules are thinned: the first node stays, and each later one joins the last of its group.
  const std::size_t stride = (nodes.size() + kProbedTimes - 1) / kProbedTimes;
  std::vector<TimeNode> times;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (i == 0 || (i - 1) % stride == 0) times.push_back({});
    times.back() = {nodes[i].t, times.back().weight + nodes[i].weight};
  }
  return times;
}

/// Samples as linear functions of their normals, which are the latent's and then the noise's.
class Diffusion {
 public:
  Diffusion(const SampledProblem& sampled, Index centre)
      : job_(sampled.job), basis_(sampled.data_basis) {
    mean_ = centres_of(job_).col(centre);
    width_ = basis_.cols();
    factor_ = Matrix::Identity(width_, width_) * (job_.finite ? 0 : 1);
    if (job_.shape.data.by_mode) {
      const Frame& frame = sampled.data_frames[centre];
      std::tie(column_, width_) = std::pair(frame.part.column, frame.part.width);
      mean_ = frame.axes * frame.mean;
      factor_ = frame.axes * frame.variances.cwiseSqrt().asDiagonal();
    }
    if (!job_.shape.points) mean_ = part() * mean_;
  }

  [[nodiscard]] const Vector& mean() const { return mean_; }
  [[nodiscard]] Index normals() const {
    return width_ + (job_.subspace_law ? width_ : job_.shape.dim);
  }

  /// The clean point less its mean.
  [[nodiscard]] Vector clean(const Vector& n) const {
    return width_ == 0 ? Vector::Zero(mean_.size()) : Vector(part() * (factor_ * n.head(width_)));
  }

  /// x less its mean.
  [[nodiscard]] Vector noisy(const Vector& n, const Level& level) const {
    const Vector noise = n.tail(n.size() - width_);
    return level.decay * clean(n) +
           level.sigma * (job_.subspace_law ? Vector(part() * noise) : noise);
  }

  /// From a gradient by x to one by the normals.
  [[nodiscard]] Vector pulled(const Vector& by_x, const Level& level) const {
    if (width_ == 0) return level.sigma * by_x;
    const Vector by_latent = part().transpose() * by_x;
    return (Vector(normals()) << level.decay * factor_.transpose() * by_latent,
            level.sigma * (job_.subspace_law ? by_latent : by_x))
        .finished();
  }

 private:
  [[nodiscard]] MatrixView part() const { return basis_.middleCols(column_, width_); }

  const kernels::Job& job_;
  const Matrix& basis_;
  Index column_ = 0, width_ = 0;
  Vector mean_;
  Matrix factor_;
};

/// The model, or the teacher.
struct Side {
  const Matrix& basis;
  Posterior posterior;
  const std::vector<Part>& parts;
  Index slot;  // in kernels::Control::modes

  [[nodiscard]] const Part& part_of(Index mode) const {
    return *std::prev(std::ranges::upper_bound(parts, mode, {}, &Part::row));
  }
};

/// An ordinary sample. The guide is another one of its centre, which chooses its lines: a line
/// that followed the sample's own noise would have the wrong mass.
struct Slot {
  Index centre;
  double mass;
  Diffusion diffusion;
  Vector normals, guide;
};

class Prober {
 public:
  explicit Prober(const SampledProblem& sampled)
      : sampled_(sampled),
        job_(sampled.job),
        modes_(job_.control.any() ? job_.control.modes : nearest_modes(sampled)),
        weights_(centre_weights(job_)),
        times_(probe_times(job_)) {
    sides_.push_back({sampled.basis, Posterior(sampled.model), sampled.parts, 0});
    if (job_.shape.teacher_modes > 0)
      sides_.push_back({sampled.data_basis, Posterior(sampled.truth), sampled.data_parts, 1});
    const double affordable =
        std::min(kSlots, kProbeWork / static_cast<double>(sampled.basis.size()));
    slots_ =
        static_cast<Index>(std::max(kFewestSlots, affordable / static_cast<double>(times_.size())));
    if (affordable == kSlots)
      slots_ = std::max(slots_, 3 * std::min(weights_.size(), kProbedModes / 2));
    if (affordable == kSlots && sampled.general()) slots_ *= 2;  // its lines differ more
    choose_law();
  }

  [[nodiscard]] Index size() const { return std::ssize(times_); }

  Places at(Index time) {
    Places places{.t = times_[time].t};
    level_ = Level::at(places.t);
    points_.clear();
    const std::vector<Slot> slots = slots_of(time);
    for (const Slot& slot : slots) add(slot, slot.normals, slot.mass);
    places.ordinary = std::ssize(points_);
    for (const Side& side : sides_) add_lines(side, slots);
    fill(places, times_[time].weight);
    return places;
  }

 private:
  struct Point {
    Index centre;
    double mass;
    Vector x, clean;
  };

  /// Half of the slots follow the flattened law. Finite data may have a few points that lie between
  /// two modes even at the earliest time, and those get the other half.
  void choose_law() {
    const std::vector<double> flattened = centre_draws(job_);
    law_ = flattened.empty() ? weights_ : Vector::Map(flattened.data(), weights_.size());
    if (!job_.finite) return;
    const Level level = Level::at(job_.t_low);
    const Matrix omega =
        sides_[0].posterior.weights(level.decay * centres_in(sampled_, sampled_.basis), level);
    const Vector torn = (1 - omega.colwise().maxCoeff().array()).max(0).sqrt();
    if (torn.sum() > 0) law_ = (law_ + torn / torn.sum()) / 2;
  }

  /// Evenly along the cumulative law, from another offset at each time.
  [[nodiscard]] std::vector<Slot> slots_of(Index time) const {
    std::vector<Slot> slots;
    const auto count = static_cast<double>(slots_);
    const double offset = std::fmod(0.5 + std::numbers::phi * static_cast<double>(time), 1);
    double passed = 0;
    for (Index j = 0; j < law_.size(); ++j) {
      passed += law_(j);
      const Index due = static_cast<Index>(std::ceil(passed * count - offset)) - std::ssize(slots);
      // A centre that every time meets has its exact weight.
      const double mass =
          weights_(j) / (law_(j) * count >= 1 ? static_cast<double>(due) : law_(j) * count);
      for (Index i = 0; i < due; ++i) {
        const Diffusion diffusion(sampled_, j);
        const Matrix normals = random_normal(2, diffusion.normals(), 0, kernels::Purpose::kProbe,
                                             2 * (time * (slots_ + 1) + std::ssize(slots)));
        slots.push_back({j, mass, diffusion, normals.row(0), normals.row(1)});
      }
    }
    return slots;
  }

  [[nodiscard]] Vector x_of(const Slot& slot, const Vector& normals) const {
    return level_.decay * slot.diffusion.mean() + slot.diffusion.noisy(normals, level_);
  }

  [[nodiscard]] Index own_mode(const Side& side, const Slot& slot) const {
    return static_cast<Index>(modes_[2 * slot.centre + side.slot]);
  }

  void add(const Slot& slot, const Vector& normals, double mass) {
    points_.push_back({slot.centre, mass, x_of(slot, normals),
                       slot.diffusion.mean() + slot.diffusion.clean(normals)});
  }

  /// From each slot to its two nearest rivals, and to the next one in another subspace, which may
  /// be far from most samples and still take a few. A free mode's curvature comes from the samples
  /// that it explains, so each of the least visited also gets a line from its nearest slot.
  void add_lines(const Side& side, const std::vector<Slot>& slots) {
    tilts_.clear();
    Matrix guides(side.basis.rows(), std::ssize(slots));
    for (Index i = 0; const Slot& slot : slots) guides.col(i++) = x_of(slot, slot.guide);
    const Matrix z = inner(side.basis, guides);
    Matrix gaps = side.posterior.logits(z, level_);
    for (Index i = 0; const Slot& slot : slots) {
      gaps.col(i).array() -= gaps(own_mode(side, slot), i);
      gaps(own_mode(side, slot), i++) = -INFINITY;
    }
    const auto take = [&](Index rival, Index i) {
      if (std::isfinite(gaps(rival, i))) add_line(side, slots[i], rival);
      gaps(rival, i) = -INFINITY;
    };
    const Vector nearest = gaps.rowwise().maxCoeff();
    for (Index i = 0; i < 2 * gaps.cols(); ++i) {
      Index rival = 0;
      gaps.col(i / 2).maxCoeff(&rival);
      take(rival, i / 2);
    }
    for (Index i = 0; side.parts.size() > 1 && i < gaps.cols(); ++i) {
      const Part& own = side.part_of(own_mode(side, slots[i]));
      Vector others = gaps.col(i);
      others.segment(own.row, own.modes).setConstant(-INFINITY);
      if (Index rival = 0; std::isfinite(others.maxCoeff(&rival))) take(rival, i);
    }
    if (side.slot != 0 || sampled_.mode_parameters == 0) return;
    std::vector<Index> order(nearest.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index k) { return nearest(k); });
    order.resize(std::min(nearest.size(), kProbedModes));
    for (const Index rival : order) {
      Index i = 0;
      gaps.row(rival).maxCoeff(&i);
      take(rival, i);
    }
  }

  /// The gradient of u by z = B'x, at each column of z.
  [[nodiscard]] Matrix slopes(const Side& side, const Slot& slot, Index rival,
                              const Matrix& z) const {
    const auto clean = [&](Index mode) {
      return side.posterior.clean(z, level_, std::vector<Index>(z.cols(), mode));
    };
    return level_.decay / (level_.sigma * level_.sigma) *
           (clean(rival) - clean(own_mode(side, slot)));
  }

  /// In a union u is a quadratic, in the few normals that move the two modes' subspaces.
  [[nodiscard]] Tilt tilt_towards(const Side& side, const Slot& slot, Index rival) const {
    const Index own = own_mode(side, slot);
    const auto columns_of = [&](Index mode) {
      return side.basis.middleCols(side.part_of(mode).column, side.part_of(mode).width);
    };
    const Matrix columns = beside(columns_of(own), columns_of(rival));
    Matrix pulled(slot.diffusion.normals(), columns.cols());
    for (Index c = 0; c < columns.cols(); ++c)
      pulled.col(c) = slot.diffusion.pulled(columns.col(c), level_);
    const Matrix axes = column_space(std::move(pulled), kSameAxis);
    if (axes.cols() == 0)
      return {Vector::Unit(axes.rows(), 0), 0, Vector::Zero(1), Matrix::Zero(1, 1)};
    Matrix moves(side.basis.cols(), axes.cols());
    for (Index c = 0; c < axes.cols(); ++c)
      moves.col(c) = inner(side.basis, slot.diffusion.noisy(axes.col(c), level_));
    const Vector centre = inner(side.basis, level_.decay * slot.diffusion.mean());
    const Vector logits = side.posterior.logits(centre, level_);
    const Vector slope = slopes(side, slot, rival, centre);
    const Matrix turned = slopes(side, slot, rival, moves.colwise() + centre).colwise() - slope;
    return {axes, logits(rival) - logits(own), inner(moves, slope), inner(moves, turned)};
  }

  /// One subspace has flat boundaries, which every line along their normal crosses. A union may
  /// switch only in a narrow cone or on a small island, which an ordinary sample's line would miss.
  ProbeLine line_towards(const Side& side, const Slot& slot, Index rival) {
    if (!sampled_.general()) {
      const Vector slope = slopes(side, slot, rival, Vector::Zero(side.basis.cols()));
      return {slot.normals, slot.diffusion.pulled(side.basis * slope, level_).stableNormalized()};
    }
    const std::pair key(slot.centre, rival);
    if (!tilts_.contains(key)) tilts_.emplace(key, tilt_towards(side, slot, rival));
    return tilts_.at(key).line(slot.normals, slot.guide);
  }

  void add_line(const Side& side, const Slot& slot, Index rival) {
    const Index own = own_mode(side, slot);
    const ProbeLine line = line_towards(side, slot, rival);
    if (!(line.weight > 0)) return;
    const Vector& axis = line.axis;
    const Vector base = line.through - axis * axis.dot(line.through);
    const Vector z = inner(side.basis, x_of(slot, base));
    const Vector dz = inner(side.basis, slot.diffusion.noisy(axis, level_));
    const Matrix logits =
        side.posterior.logits((Matrix(z.size(), 3) << z - dz, z, z + dz).finished(), level_);
    const Vector u = logits.row(rival) - logits.row(own);
    const double slope = (u(2) - u(0)) / 2;
    const double bend = (u(2) + u(0)) / 2 - u(1);
    const double way = slope < 0 ? -1 : 1;
    // Where u has this value on its rising branch, or else that branch's end.
    const auto place = [&](double level) {
      const double square = slope * slope + 4 * bend * (level - u(1));
      return square > 0 ? 2 * (level - u(1)) / (std::abs(slope) + std::sqrt(square))
                        : -std::abs(slope) / (2 * bend);
    };
    const auto add_cell = [&](double from, double to) {
      const double mass =
          to < 0 ? mass_above(-to) - mass_above(-from) : mass_above(from) - mass_above(to);
      if (!(mass > 0)) return;
      const double mean = std::clamp((density(from) - density(to)) / mass, from, to);
      if (std::isfinite(mean)) add(slot, base + way * mean * axis, slot.mass * line.weight * mass);
    };
    constexpr double kLeastBend = 1e-6;
    // Where u bends, its other branch is the mirror image of this one.
    const bool bends = std::abs(bend) > kLeastBend * std::abs(slope);
    const double mirror = -std::abs(slope) / bend;
    const auto add_both = [&](double from, double to) {
      add_cell(from, to);
      if (bends) add_cell(mirror - to, mirror - from);
    };
    for (std::size_t i = 1; i < kLevels.size(); ++i)
      add_both(place(kLevels[i - 1]), place(kLevels[i]));
    // Beyond the last level the switch is whole. Ordinary samples stand for that where it is
    // common.
    if (const double last = place(kLevels.back()); last > 1)
      add_both(last, bends && bend < 0 ? mirror / 2 : INFINITY);
  }

  void fill(Places& places, double mass_of_time) const {
    double ratio_of_time = 1;
    const std::vector<kernels::TimeCell>& cells = job_.importance.times;
    if (!cells.empty()) {
      const auto cell = std::ranges::lower_bound(cells, places.t, {}, &kernels::TimeCell::t_high);
      ratio_of_time = cell->ratio;
      places.share = cell->control;
    }
    const Index count = std::ssize(points_);
    const std::vector<double>& drawn = job_.importance.centres;
    places.x = places.target = Matrix(job_.shape.dim, count);
    places.mass = places.ratio = Vector(count);
    std::vector<Index> taught;
    for (Index i = 0; const auto& [centre, mass, x, clean] : points_) {
      places.x.col(i) = x;
      places.target.col(i) = clean;
      places.mass(i) = mass * mass_of_time;
      places.ratio(i++) = ratio_of_time * (drawn.empty() ? 1 : weights_(centre) / drawn[centre]);
      places.fixed.push_back(static_cast<Index>(modes_[2 * centre]));
      taught.push_back(static_cast<Index>(modes_[2 * centre + 1]));
    }
    places.fixed_target = places.target;
    if (sides_.size() == 1) return;
    const Side& teacher = sides_[1];
    const Matrix z = inner(teacher.basis, places.x);
    places.target = times(teacher.basis, teacher.posterior.clean(z, level_));
    places.fixed_target = times(teacher.basis, teacher.posterior.clean(z, level_, taught));
  }

  const SampledProblem& sampled_;
  const kernels::Job& job_;
  std::vector<double> modes_;
  Vector weights_, law_;  // of the centres: their own, and that of the slots
  std::vector<TimeNode> times_;
  std::vector<Side> sides_;
  Index slots_ = 0;  // at each time
  Level level_{};
  std::vector<Point> points_;
  std::map<std::pair<Index, Index>, Tilt> tilts_;  // by centre and rival, for one side and time
};

}  // namespace

std::vector<Places> probe_places(const SampledProblem& sampled) {
  Prober prober(sampled);
  std::vector<Places> places;
  for (Index s = 0; s < prober.size(); ++s) places.push_back(prober.at(s));
  return places;
}

}  // namespace warmstart
