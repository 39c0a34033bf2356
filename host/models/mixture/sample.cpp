#include "warmstart/sample.hpp"

#include <atomic>
#include <thread>

#include "host/bad_input.hpp"
#include "host/models/mixture/generate.hpp"
#include "host/models/mixture/reduction.hpp"
#include "host/models/mixture/score.hpp"
#include "host/models/mixture/times.hpp"
#include "host/models/mixture/validate.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

using kernels::Purpose;

/// Makes `count` samples, one a row. block(first, n, attend) returns n of them, one a column, and
/// calls attend(share) now and then if that takes long; false tells it to give up.
template <class Block>
Matrix in_blocks(std::int64_t count, Index dim, Index normals, const RunOptions& run,
                 const Block& block) {
  if (count < 1) throw bad_input("sample.count is {}; give 1 or more", count);
  const int threads = resolve_threads(run.threads);
  const Index rows = std::clamp<Index>((1 << 18) / normals, 1, 256);
  require_memory(8 * (static_cast<double>(count) * static_cast<double>(dim) +
                      4.0 * threads * static_cast<double>(rows * normals)),
                 "lower sample.count");
  Matrix samples(count, dim);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> stopped = false;
  std::exception_ptr reason;
  const auto report = [&](double done) {
    try {
      if (run.progress && !stopped) run.progress("sampling", done / static_cast<double>(count));
    } catch (...) {
      reason = std::current_exception();
      stopped = true;
    }
  };
  // Long blocks go one to a thread, so that the caller's thread always has one to report from.
  const int tasks = threads * (normals > (1 << 18) ? 1 : 16);
  for (Index wave = 0; wave < count && !stopped; wave += tasks * rows) {
    report(static_cast<double>(wave));
    const auto attend = [&](double share) {
      if (std::this_thread::get_id() == caller)
        report(static_cast<double>(wave) +
               (tasks == threads ? share * static_cast<double>(std::min<Index>(tasks, count - wave))
                                 : 0));
      return !stopped;
    };
    parallel_for(tasks, threads, [&](Index task) {
      const Index first = wave + task * rows;
      const Index n = std::min(rows, count - first);
      if (n > 0 && !stopped) samples.middleRows(first, n) = block(first, n, attend).transpose();
    });
  }
  if (reason) std::rethrow_exception(reason);
  if (!samples.allFinite()) {
    throw std::runtime_error("the samples overflow; scale the basis down, or stop at a later t");
  }
  return samples;
}

kernels::Choices draw_column(std::uint64_t seed, Purpose purpose, Index index, Matrix& normals,
                             Index column) {
  return kernels::draw_on_host(
      seed, purpose, index, {normals.col(column).data(), static_cast<std::size_t>(normals.rows())});
}

/// The reverse process dy = (y + 2 s) dtau + sqrt(2) dB. Its stiff part, -y / sigma^2, is
/// integrated exactly; the model enters through its estimate of the clean point, extrapolated from
/// the last two steps. The steps are even in ln(a / sigma), so they shrink with sigma^2. Only the d
/// directions of V need steps: in the others the process is linear and is drawn at its end.
class Generator {
 public:
  Generator(const Model& model, const Reverse& reverse)
      : reverse_(reverse),
        frame_(svd(model.basis).u),
        basis_(inner(frame_, model.basis)),
        posterior_(model) {}

  [[nodiscard]] Index normals() const {
    return frame_.rows() + frame_.cols() * (reverse_.steps + 1);
  }

  [[nodiscard]] Matrix run(const Matrix& noise, const std::function<bool(double)>& attend) const {
    const Index d = frame_.cols();
    const double start = Level::log_ratio(reverse_.t_high);
    const double h =
        (Level::log_ratio(reverse_.t_low) - start) / static_cast<double>(reverse_.steps);
    const double fresh = -std::expm1(-2 * h);
    const Level first = Level::at(reverse_.t_high);

    Matrix y = noise.middleRows(frame_.rows(), d);
    Matrix previous;
    Level now = first;
    for (Index step = 1; step <= reverse_.steps; ++step) {
      if (step % 1024 == 0 &&
          !attend(static_cast<double>(step) / static_cast<double>(reverse_.steps)))
        break;
      const Level next = Level::from_log_ratio(start + static_cast<double>(step) * h);
      const Matrix clean = denoised(y, now);
      if (step == 1) previous = clean;
      y = next.sigma / now.sigma * std::exp(-h) * y +
          next.decay * fresh * (1.5 * clean - 0.5 * previous) +
          next.sigma * std::sqrt(fresh) * noise.middleRows(frame_.rows() + step * d, d);
      previous = clean;
      now = next;
    }
    if (reverse_.denoise) return times(frame_, denoised(y, now));

    // The variance starts a^2 above sigma^2, and that excess decays.
    const double memory = first.decay / now.decay * std::pow(now.sigma / first.sigma, 2);
    const Matrix outside =
        std::hypot(now.sigma, memory * first.decay) * noise.topRows(frame_.rows());
    return outside + times(frame_, y - inner(frame_, outside));
  }

 private:
  /// (sigma^2 / a) V g.
  [[nodiscard]] Matrix denoised(const Matrix& y, const Level& level) const {
    const Matrix z = inner(basis_, y);
    return times(basis_,
                 level.sigma * level.sigma * posterior_.mean(z, level.decay) + level.decay * z);
  }

  Reverse reverse_;
  Matrix frame_;  // orthonormal columns that hold V
  Matrix basis_;  // V in that frame
  Posterior posterior_;
};

}  // namespace

Matrix sample_data(const Data& data, const Loss& loss, std::int64_t count, std::uint64_t seed,
                   const RunOptions& run) {
  const kernels::SerialBlas serial;
  validate_for_sampling(data, loss);
  const bool points = data.points.size() > 0;
  const bool finite = points || data.latents.size() > 0;
  const Matrix& centres = points ? data.points : (finite ? data.latents : data.means);
  const Index dim = points ? data.points.cols() : data.basis.rows();
  const Index d = data.basis.cols();
  const ModePicker pick(finite ? Vector() : data.weights, centres.rows());
  kernels::Job timing;
  set_times(timing, loss);
  const bool forward = data.law == Law::kForward;

  return in_blocks(count, dim, d + dim, run, [&](Index first, Index n, const auto& /*attend*/) {
    Matrix noise(d + dim, n);
    Matrix signal(centres.cols(), n);
    for (Index i = 0; i < n; ++i) {
      const kernels::Choices choices = draw_column(seed, Purpose::kSamples, first + i, noise, i);
      const Level level = Level::at(time_at(timing, choices.time));
      signal.col(i) = level.decay * centres.row(pick(choices.mode)).transpose();
      const double spread = std::hypot(finite ? 0 : level.decay, forward ? 0 : level.sigma);
      if (!points) signal.col(i) += spread * noise.col(i).head(d);
      noise.col(i) *= forward ? level.sigma : 0;
    }
    return Matrix((points ? signal : times(data.basis, signal)) + noise.bottomRows(dim));
  });
}

Matrix sample_model(const Model& model, const Reverse& reverse, std::int64_t count,
                    std::uint64_t seed, const RunOptions& run) {
  const kernels::SerialBlas serial;
  check_limits({model.basis.rows(), model.basis.cols(), 1, model.means.rows()});
  validate_model(model);
  validate_reverse(reverse);
  const Generator generator(model, reverse);
  return in_blocks(count, model.basis.rows(), generator.normals(), run,
                   [&](Index first, Index n, const auto& attend) {
                     Matrix noise(generator.normals(), n);
                     for (Index i = 0; i < n; ++i)
                       draw_column(seed, Purpose::kReverse, first + i, noise, i);
                     return generator.run(noise, attend);
                   });
}

}  // namespace warmstart
