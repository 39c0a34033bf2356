#include "host/models/score/reverse.hpp"

#include <atomic>
#include <thread>

#include "host/bad_input.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart {

Matrix in_blocks(std::int64_t count, Index dim, Index normals, const RunOptions& run,
                 const SampleBlock& block) {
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
    throw std::runtime_error("the samples overflow; scale the model down, or stop at a later t");
  }
  return samples;
}

kernels::Choices draw_column(std::uint64_t seed, kernels::Purpose purpose, Index index,
                             Matrix& normals, Index column) {
  return kernels::draw_on_host(
      seed, purpose, index, {normals.col(column).data(), static_cast<std::size_t>(normals.rows())});
}

/// The steps are even in ln(a / sigma), so they shrink with sigma^2. A point between two distant
/// modes chooses one far sooner than that, so the first steps are short and grow.
std::vector<double> reverse_levels(const Reverse& reverse, double gap) {
  constexpr double kUsualSteps = 200;
  constexpr double kLogitVariance = 0.05;  // that the first step adds to the modes' log-odds
  constexpr double kGrowth = 1.03;
  const double start = Level::log_ratio(reverse.t_high);
  const double end = Level::log_ratio(reverse.t_low);
  const double usual = Level::log_ratio(Reverse().t_low) - Level::log_ratio(Reverse().t_high);
  const double steps = reverse.steps > 0 ? static_cast<double>(reverse.steps)
                                         : kUsualSteps * std::max(1.0, (end - start) / usual);
  const double even = (end - start) / steps;
  std::vector<double> levels{start};
  for (double h = std::max(kLogitVariance / (2 * std::pow(gap * std::exp(start), 2)), 1e-12 * even);
       h < even && levels.back() + h + even < end; h *= kGrowth)
    levels.push_back(levels.back() + h);
  const double from = levels.back();
  const auto rest = std::max<Index>(std::llround((end - from) / even), 1);
  for (Index i = 1; i <= rest; ++i)
    levels.push_back(std::lerp(from, end, static_cast<double>(i) / static_cast<double>(rest)));
  return levels;
}

/// The reverse process dy = (y + 2 s) dtau + sqrt(2) dB. Its stiff part, -y / sigma^2, is
/// integrated exactly; the model enters through its estimate of the clean point, extrapolated from
/// the last two steps.
Level run_reverse(const ReverseModel& model, const std::vector<double>& levels,
                  const Attend& attend, Matrix& y) {
  Matrix previous;
  double before = 0;  // the last step's length
  Level now = Level::from_log_ratio(levels[0]);
  for (Index step = 1; step < std::ssize(levels); ++step) {
    if (step % model.attend_every == 0 &&
        !attend(static_cast<double>(step) / static_cast<double>(levels.size())))
      break;
    const double h = levels[step] - levels[step - 1];
    const double fresh = -std::expm1(-2 * h);
    const Level next = Level::from_log_ratio(levels[step]);
    const Matrix clean = model.clean(y, now);
    if (step == 1) previous = clean;
    const double ahead = before > 0 ? h / (2 * before) : 0;
    y = next.sigma / now.sigma * std::exp(-h) * y +
        next.decay * fresh * (clean + ahead * (clean - previous)) +
        next.sigma * std::sqrt(fresh) * model.noise(step);
    previous = clean;
    before = h;
    now = next;
  }
  return now;
}

}  // namespace warmstart
