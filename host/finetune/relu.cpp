#include "host/finetune/relu.hpp"

#include <algorithm>
#include <cmath>

#include "host/runtime/parallel.hpp"
#include "kernels/random.hpp"

namespace warmstart::finetune {
namespace {

template <class Values>
auto span_of(Values& values) {
  return std::span(values.data(), values.size());
}

}  // namespace

Neurons random_neurons(Index width, Index dim, double deviation, std::uint64_t seed,
                       std::uint64_t first, int threads) {
  constexpr Index kBlock = 1024;
  Neurons neurons{Matrix(width, dim), Vector(width)};
  parallel_for(static_cast<int>((width - 1) / kBlock + 1), threads, [&](Index block) {
    const Index count = std::min(kBlock, width - block * kBlock);
    Matrix normals(dim, count);
    for (Index i = 0; i < count; ++i) {
      const Index r = block * kBlock + i;
      auto column = normals.col(i);
      const kernels::Choices choices =
          kernels::draw_on_host(seed, kernels::Purpose::kWeights, first + r, span_of(column));
      neurons.signs(r) = choices.mode < 0.5 ? -1 : 1;
    }
    neurons.weights.middleRows(block * kBlock, count) = deviation * normals.transpose();
  });
  return neurons;
}

Relu::Relu(kernels::Backend& backend, const Neurons& neurons, const Sample& sample,
           bool double_precision)
    : sample_(sample),
      width_(neurons.weights.rows()),
      network_(backend.open_relu({static_cast<int>(sample.x.cols()), double_precision,
                                  span_of(neurons.weights), span_of(neurons.signs),
                                  span_of(sample.x), span_of(sample.y)})),
      outputs_(sample.y.size()) {
  network_->descend(0, span_of(outputs_));
}

void Relu::descend(double step_size, std::int64_t steps,
                   const std::function<void(const Vector&)>& seen,
                   const std::function<void()>& paused) {
  // Long enough to hide a GPU's latency, and short enough for a CPU to report progress.
  const auto longest =
      std::clamp<std::int64_t>((std::int64_t{1} << 34) / width_ / sample_.x.size(), 1, 128);
  Matrix series;
  for (; steps > 0; steps -= series.cols()) {
    if (paused) paused();
    series.resize(outputs_.size(), std::min(longest, steps));
    network_->descend(step_size, span_of(series));
    for (const auto& outputs : series.colwise()) {
      outputs_ = outputs;
      if (seen) seen(outputs_);
    }
  }
}

Vector Relu::predict(const Matrix& x) {
  Vector outputs(x.rows());
  for (Index first = 0; first < x.rows(); first += kernels::kMostPredictions) {
    const Matrix rows =
        x.middleRows(first, std::min<Index>(kernels::kMostPredictions, x.rows() - first));
    network_->predict(span_of(rows), span_of(outputs).subspan(first, rows.rows()));
  }
  return outputs;
}

Matrix Relu::kernel() {
  Matrix counts(outputs_.size(), outputs_.size());
  network_->count_open_pairs(span_of(counts));
  counts.transposeInPlace();
  mirror_lower(counts);
  counts.array() *= outer(sample_.x, sample_.x).array() / static_cast<double>(width_);
  return counts;
}

void Relu::read_moves(const std::function<void(Index, const Matrix&)>& seen) {
  Matrix moves;
  for (Index first = 0; first < width_; first += kernels::kMoveBlock) {
    moves.resize(std::min<Index>(kernels::kMoveBlock, width_ - first), sample_.x.cols());
    network_->read_moves(first, span_of(moves));
    seen(first, moves);
  }
}

Movement Relu::movement() {
  double total = 0;
  double largest = 0;
  read_moves([&](Index /*first*/, const Matrix& moves) {
    const Vector squares = moves.rowwise().squaredNorm();
    total += squares.sum();
    largest = std::max(largest, squares.maxCoeff());
  });
  return {std::sqrt(total), std::sqrt(largest)};
}

void Relu::add_moves(Matrix& weights) {
  read_moves(
      [&](Index first, const Matrix& moves) { weights.middleRows(first, moves.rows()) += moves; });
}

Matrix Relu::moves() {
  Matrix all = Matrix::Zero(width_, sample_.x.cols());
  add_moves(all);
  return all;
}

void Relu::set_moves(const Matrix& moves) {
  for (Index first = 0; first < width_; first += kernels::kMoveBlock) {
    const Matrix block =
        moves.middleRows(first, std::min<Index>(kernels::kMoveBlock, width_ - first));
    network_->write_moves(first, span_of(block));
  }
  network_->descend(0, span_of(outputs_));
}

}  // namespace warmstart::finetune
