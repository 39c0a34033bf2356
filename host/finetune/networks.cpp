#include "host/finetune/networks.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "host/numerics/random.hpp"

namespace warmstart::finetune {
namespace {

class Layered final : public Network {
 public:
  Layered(const std::vector<Matrix>& layers, Index frozen) : frozen_(frozen) {
    Index size = 0;
    for (const Matrix& layer : layers) {
      places_.push_back({size, layer.rows(), layer.cols()});
      size += layer.size();
    }
    start.resize(size);
    for (std::size_t j = 0; j < layers.size(); ++j) {
      start.segment(places_[j].first, layers[j].size()) = layers[j].reshaped();
    }
  }

  [[nodiscard]] Vector predictor(const Vector& at) const override { return tails(at).front(); }

  [[nodiscard]] Vector pull_back(const Vector& at, const Vector& gradient) const override {
    const std::vector<Vector> after = tails(at);
    Vector result = Vector::Zero(at.size());
    Vector before = gradient;
    for (Index j = 0; j < std::ssize(places_); ++j) {
      if (j >= frozen_) {
        Matrix::Map(&result(places_[j].first), places_[j].rows, places_[j].columns).noalias() =
            before * after[j + 1].transpose();
      }
      before = layer(at, j).transpose() * before;
    }
    return result;
  }

 private:
  struct Place {
    Index first, rows, columns;
  };

  [[nodiscard]] Eigen::Map<const Matrix> layer(const Vector& at, Index j) const {
    return {at.data() + places_[j].first, places_[j].rows, places_[j].columns};
  }

  /// Entry j is the product of the layers from j on.
  [[nodiscard]] std::vector<Vector> tails(const Vector& at) const {
    std::vector<Vector> products(places_.size() + 1, Vector::Ones(1));
    for (Index j = std::ssize(places_) - 1; j >= 0; --j)
      products[j] = layer(at, j) * products[j + 1];
    return products;
  }

  std::vector<Place> places_;
  Index frozen_;
};

class RankOne final : public Network {
 public:
  RankOne(const Vector& source, Index depth, Index frozen)
      : moving_(static_cast<double>(depth - std::max<Index>(frozen, 1))),
        first_is_free_(frozen == 0) {
    const double norm =
        depth == 1 ? 1 : std::pow(source.blueNorm(), 1 / static_cast<double>(depth));
    // Frozen layers never move, so w takes in the norms of them all.
    start.resize(source.size() + 1);
    start << source / std::pow(norm, moving_), norm;
  }

  [[nodiscard]] Vector predictor(const Vector& at) const override {
    const Index dim = at.size() - 1;
    return std::pow(at(dim), moving_) * at.head(dim);
  }

  [[nodiscard]] Vector pull_back(const Vector& at, const Vector& gradient) const override {
    const Index dim = at.size() - 1;
    Vector result(dim + 1);
    result << (first_is_free_ ? std::pow(at(dim), moving_) : 0) * gradient,
        moving_ == 0 ? 0 : std::pow(at(dim), moving_ - 1) * at.head(dim).dot(gradient);
    return result;
  }

 private:
  double moving_;  // the layers that s stands for
  bool first_is_free_;
};

}  // namespace

std::unique_ptr<Network> layered_network(const std::vector<Matrix>& layers, Index frozen) {
  return std::make_unique<Layered>(layers, frozen);
}

std::vector<Matrix> layers_at(const Vector& parameters, std::vector<Matrix> like) {
  Index first = 0;
  for (Matrix& layer : like) {
    layer.reshaped() = parameters.segment(first, layer.size());
    first += layer.size();
  }
  return like;
}

std::unique_ptr<Network> rank_one_network(const Vector& source, Index depth, Index frozen) {
  return std::make_unique<RankOne>(source, depth, frozen);
}

std::vector<Matrix> balanced_layers(const Vector& source, Index depth, Index width,
                                    std::uint64_t seed) {
  const double norm = std::pow(source.blueNorm(), 1 / static_cast<double>(depth));
  const Matrix hidden = random_normal(depth - 1, width, seed, kernels::Purpose::kWeights);
  std::vector<Matrix> layers;
  Vector left = source.stableNormalized();
  for (Index j = 0; j < depth; ++j) {
    const Vector right = j + 1 < depth ? Vector(hidden.row(j).normalized()) : Vector::Ones(1);
    layers.emplace_back(norm * left * right.transpose());
    left = right;
  }
  return layers;
}

std::vector<Matrix> gaussian_layers(Index dim, Index depth, Index width, double deviation,
                                    std::uint64_t seed) {
  std::vector<Matrix> layers;
  std::uint64_t first = 0;
  for (Index j = 0; j < depth; ++j) {
    layers.emplace_back(deviation * random_normal(j == 0 ? dim : width, j + 1 < depth ? width : 1,
                                                  seed, kernels::Purpose::kWeights, first));
    first += layers.back().rows();
  }
  return layers;
}

Trajectory::Trajectory(const Network& network, const Sample& sample)
    : network_(network),
      sample_(sample),
      parameters_(network.start),
      here_(evaluate(parameters_)) {}

Trajectory::Point Trajectory::evaluate(const Vector& parameters) const {
  Vector predictor = network_.predictor(parameters);
  const bool identity = sample_.x.size() == 0;
  const Vector residuals = (identity ? predictor : sample_.x * predictor) - sample_.y;
  return {std::move(predictor), residuals.squaredNorm() / 2,
          network_.pull_back(parameters, identity ? residuals : sample_.x.transpose() * residuals)};
}

Vector Trajectory::place() const {
  return (Vector(parameters_.size() + 1) << parameters_, substep_).finished();
}

void Trajectory::go_to(const Vector& place) {
  parameters_ = place.head(parameters_.size());
  substep_ = place(parameters_.size());
  here_ = evaluate(parameters_);
}

void Trajectory::step(double size) {
  parameters_ -= size * here_.gradient;
  here_ = evaluate(parameters_);
}

void Trajectory::flow(double time) {
  constexpr int kStages = 7;
  constexpr double kTolerance = 1e-12;  // on a substep's error, over the parameters' norm
  constexpr double kLeastScale = 1e-150;
  // The last row is the step itself, so its stage is the next step's first.
  constexpr double kWeights[kStages - 1][kStages - 1] = {
      {1.0 / 5},
      {3.0 / 40, 9.0 / 40},
      {44.0 / 45, -56.0 / 15, 32.0 / 9},
      {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
      {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
      {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
  constexpr double kErrors[kStages] = {71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                                       -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
  std::array<Point, kStages> stages;
  Vector next;
  while (time > 0) {
    const double size = std::min(time, substep_);
    stages[0] = here_;
    Vector error = kErrors[0] * here_.gradient;
    for (int i = 1; i < kStages; ++i) {
      next = parameters_;
      for (int j = 0; j < i; ++j) next -= size * kWeights[i - 1][j] * stages[j].gradient;
      stages[i] = evaluate(next);
      error += kErrors[i] * stages[i].gradient;
    }
    const double scale = std::max({parameters_.norm(), next.norm(), kLeastScale});
    const double excess = size * error.norm() / (kTolerance * scale);
    const double factor = std::isfinite(excess) ? 0.9 * std::pow(excess, -0.2) : 0;
    const bool accepted = excess <= 1 && std::isfinite(scale);
    if (!accepted || size == substep_)
      substep_ = size * std::clamp(factor, 0.1, accepted ? 4 : 0.9);
    if (substep_ == 0) throw std::runtime_error("gradient flow left the range of float64");
    if (!accepted) continue;
    parameters_.swap(next);
    here_ = std::move(stages.back());
    time -= size;
  }
}

double safe_step(const Sample& sample, double input_norm, const Vector& source, const Vector& limit,
                 Index depth, Index frozen) {
  const auto layers = static_cast<double>(depth);
  const auto moving = static_cast<double>(depth - frozen);
  const Vector outputs = sample.x.size() > 0 ? sample.x * source : source;
  double curvature = input_norm * input_norm;
  if (depth > 1) {
    const double start = source.blueNorm();
    const double layer_square = std::pow(start, 2 / layers);
    const double growth = std::max(1.0, limit.blueNorm() / start);
    const double reach = frozen > 0 && !outputs.isZero(0) ? outputs.blueNorm() : input_norm * start;
    curvature = moving * reach * reach / layer_square * std::pow(growth, 2 - 2 / moving);
    // Labels that oppose the source shrink every layer, and a long first step would flip them.
    const double pull = std::abs(outputs.dot(outputs - sample.y)) / layer_square;
    if (moving > 1) curvature = std::max(curvature, 10 * pull);
  }
  return curvature > 0 ? 1 / curvature : 1;
}

}  // namespace warmstart::finetune
