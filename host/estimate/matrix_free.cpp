// The bracket follows spectrum.cpp, with two changes. Each Ritz pair's residual is subtracted from
// the lower end, and the upper end judges the lowest Ritz vector on fresh samples.
#include "host/estimate/matrix_free.hpp"

#include <algorithm>

#include "host/estimate/density.hpp"
#include "host/estimate/end_search.hpp"
#include "host/estimate/journal.hpp"
#include "host/estimate/spectrum.hpp"
#include "host/estimate/stopping.hpp"
#include "host/numerics/random.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

class Overflow : public std::exception {};

/// A search that needs another random vector takes the one this far on, which no other takes.
constexpr Index kProbeStride = 1 << 20;

/// One look. It takes twice the look's samples, since the upper end needs fresh ones.
class Analysis {
 public:
  Analysis(Objective& objective, const Vector& point, const EstimateOptions& estimate,
           const MatrixFreePlan& plan, const Looks& looks, const RunOptions& run, Journal& journal)
      : objective_(objective),
        point_(point),
        estimate_(estimate),
        plan_(plan),
        run_(run),
        journal_(journal),
        draws_{.seed = estimate.seed,
               .first = 2 * looks.range().first,
               .count = looks.range().count,
               .progress = [this](double /*share*/) { report(); }},
        student_(looks.student()),
        normals_(objective.normals(point)),
        size_(point.size()) {}

  MatrixFreeFindings fill(HessianResult& result) {
    const FirstOrder at = objective_.evaluate(point_, draws_);
    if (!at.finite()) throw Overflow();
    result.loss = {.value = at.loss, .standard_error = {}};
    result.gradient_norm = {.value = at.gradient.blueNorm(), .standard_error = {}};
    result.gradient = at.gradient;
    result.gradient_error = at.gradient_error;
    if (has_intervals()) {
      result.loss.standard_error = at.loss_error;
      result.gradient_norm.standard_error = at.gradient_error.blueNorm();
    }
    hessian_ = objective_.products(point_, draws_);
    result.parameters = size_ - normals_.cols();
    MatrixFree& extra = result.matrix_free.emplace();
    measure_density(extra);

    floor_ = plan_.one_search
                 ? objective_.rounding(point_, at, norm_).hessian
                 : (objective_.precision() == Precision::kDouble ? 1e-13 : 2e-5) * norm_;
    const auto [low, high] = both_ends();
    note_missed(low, 1);
    note_missed(high, -1);
    const Interval smallest = missed_.widened(low.bracket);
    const Rounding rounding = objective_.rounding(
        point_, at, std::max(std::abs(low.values(0)), std::abs(high.values(0))));
    RoundingDoubts doubts = apply_rounding(rounding, smallest, result);
    result.hessian = {};
    result.hessian.smallest = widen(smallest, rounding.hessian);
    result.hessian.verdict = verdict_of(result.hessian.smallest);
    list_eigenvalues(low, high, result);
    result.largest = extra.largest =
        widen(missed_.widened(negated(high.bracket)), rounding.hessian);
    if (estimate_.spectrum.list_ends) {
      result.lowest = listed(low, 1, rounding.hessian);
      result.highest = listed(high, -1, rounding.hessian);
    }
    extra.converged = low.converged && high.converged && low.complete && high.complete;

    add_modulo_symmetry(normals_, objective_.symmetries(point_), doubts, result,
                        [&](const Matrix& excluded) {
                          const End rest = lowest(excluded, 1, "lowest modulo symmetry", false);
                          extra.converged = extra.converged && rest.converged;
                          note_missed(rest, 1);
                          return missed_.widened(rest.bracket);
                        });
    extra.products = static_cast<std::int64_t>(journal_.count);
    extra.first_sample = draws_.first;
    return {at, doubts};
  }

 private:
  struct End {
    Vector values;  // of sign * H, ascending
    Vector residuals;
    Vector errors;          // standard ones
    Matrix vectors;         // one a column
    Interval bracket = {};  // of the first
    bool converged = false;
    bool complete = true;              // unless a search for repeats has failed to rule them out
    std::optional<double> limit = {};  // a lower end beyond which the one search found nothing
  };

  [[nodiscard]] bool has_intervals() const { return draws_.count >= plan_.fewest_samples; }

  void note_missed(const End& end, double sign) {
    for (Index i = 0; plan_.missed && has_intervals() && i < end.values.size(); ++i)
      missed_.add(sign * end.values(i), plan_.missed(end.vectors.col(i), draws_.count));
  }

  void report() const {
    if (run_.progress) run_.progress(stage_, share_);
  }

  Product apply(const Objective::Products& hessian, const Vector& v) {
    Product product = journal_.apply(hessian, v);
    if (!std::isfinite(product.mean.sum()) && !product.mean.allFinite()) throw Overflow();
    return product;
  }

  Vector mean_product(const Vector& v) {
    return apply(plan_.without_quotients ? plan_.without_quotients : hessian_, v).mean;
  }

  /// Counts its products against `expected` for the progress.
  Operator restricted(const Matrix& excluded, double sign, const char* stage, double expected) {
    begin(stage);
    return [this, &excluded, sign, expected](const Vector& v) -> Vector {
      share_ = std::min(1.0, share_ + 1 / expected);
      if (excluded.cols() == 0 && sign > 0) return mean_product(v);
      return sign * without(excluded, mean_product(without(excluded, v)));
    };
  }

  [[nodiscard]] Vector probe(std::uint64_t index) const {
    Vector values(size_);
    kernels::draw_on_host(estimate_.seed + plan_.probe_stream, kernels::Purpose::kDirections, index,
                          {values.data(), static_cast<std::size_t>(size_)});
    return values;
  }

  void measure_density(MatrixFree& extra) {
    const SpectrumOptions& options = estimate_.spectrum;
    const Index probes = std::max(options.probes, plan_.trace_probes);
    const DensityTask task{
        .product = restricted(normals_, 1, "spectral density",
                              static_cast<double>(options.probes * options.steps + probes)),
        .by_batch = [&](const Vector& v) -> HessianProduct {
          share_ += 1 / static_cast<double>(options.probes * options.steps + probes);
          return apply(hessian_, v);
        },
        .start = [&](Index i) -> Vector {
          return without(normals_,
                         i < options.probes ? probe(i) : random_signs(size_, estimate_.seed, i))
              .normalized();
        },
        .dimension = size_ - normals_.cols(),
        .trace_probes = probes};
    add_trace_and_density(task, options, extra);
    if (!has_intervals()) extra.trace.standard_error.reset();
    norm_ = std::max(extra.nodes.cwiseAbs().maxCoeff(), 1e-300);
  }

  /// Shifted below zero, every wanted eigenvalue has about the size of the norm. Spectra's relative
  /// test then suits a zero eigenvalue too, and the excluded directions lie above them all.
  Operator shifted(const Matrix& excluded, double sign, const char* stage) {
    return [this, &excluded,
            product = restricted(excluded, sign, stage,
                                 static_cast<double>(estimate_.spectrum.products))](
               const Vector& v) -> Vector { return product(v) / norm_ - 2 * without(excluded, v); };
  }

  /// No residual can be brought below the rounding floor.
  [[nodiscard]] double tolerance() const {
    return std::max(estimate_.spectrum.tolerance * norm_, plan_.one_search ? floor_ : 0);
  }

  EndSearch new_search(const Matrix& excluded, Index count, Index start) {
    return EndSearch({.apply = [this](const Vector& v) -> Vector { return mean_product(v); },
                      .norm = norm_,
                      .excluded = excluded,
                      .count = count,
                      .random_vector =
                          [this, next = start]() mutable {
                            return probe(std::exchange(next, next + kProbeStride));
                          },
                      .progress = [this](double share) { share_ = std::clamp(share, share_, 1.0); },
                      .slack = 1e-3 * tolerance() / norm_,
                      .threads = resolve_threads(run_.threads)});
  }

  void begin(const std::string& stage) {
    stage_ = stage;
    share_ = 0;
  }

  Matrix ritz_vectors(const Matrix& excluded, double sign, const char* stage, Index count,
                      Index start) {
    const SpectrumOptions& options = estimate_.spectrum;
    if (plan_.one_search) {
      EndSearch search = new_search(excluded, count, start);
      begin(stage);
      search.settle(sign, tolerance() / 2, options.products);
      return search.vectors(sign, 0, count);
    }
    Matrix vectors =
        lowest_ritz_vectors(shifted(excluded, sign, stage), without(excluded, probe(start)), count,
                            options.tolerance / 4, options.products);
    for (Index i = 0; i < vectors.cols(); ++i)
      vectors.col(i) = without(excluded, vectors.col(i)).normalized();
    return vectors;
  }

  End measure(const Matrix& excluded, double sign, const Matrix& vectors) {
    End end{Vector(vectors.cols()), Vector(vectors.cols()), Vector::Zero(vectors.cols()), vectors};
    Matrix quotients(vectors.cols(), kBatches);
    for (Index i = 0; i < vectors.cols(); ++i) {
      const Vector v = vectors.col(i);
      const Product measured = apply(hessian_, v);
      end.values(i) = sign * v.dot(measured.mean);
      end.residuals(i) = (sign * without(excluded, measured.mean) - end.values(i) * v).blueNorm();
      quotients.row(i) = measured.quotients;
    }
    if (has_intervals()) end.errors = standard_errors(quotients);
    end.converged = end.residuals.maxCoeff() <= tolerance();
    return end;
  }

  /// Whether no eigenvalue lies below the point halfway to an interval's end, which will also allow
  /// for rounding.
  bool rules_out_lower(const Matrix& excluded, double sign, const char* stage, double value,
                       double low, Index start) {
    const double bound = (value + low - floor_) / 2;
    return none_below(shifted(excluded, sign, stage), without(excluded, probe(start)).normalized(),
                      bound / norm_ - 2, std::max<Index>(estimate_.spectrum.products, 48));
  }

  /// From one start, Lanczos finds a repeated eigenvalue once. This searches beside the vectors
  /// that it has, from other starts, until nothing lower is left.
  End with_repeats(const Matrix& excluded, double sign, const char* stage, End end) {
    const Index count = end.values.size();
    const Index last = count - 1;
    for (Index round = 0; end.converged && count > 1 && excluded.cols() + count < size_; ++round) {
      const Matrix known = beside(excluded, end.vectors);
      const Index start = estimate_.spectrum.probes + 2 + 2 * round;
      const double margin =
          end.residuals(last) +
          (has_intervals() ? student_ * end.errors(last) : estimate_.spectrum.tolerance * norm_);
      if (rules_out_lower(known, sign, stage, end.values(last), end.values(last) - margin, start))
        break;
      const End other = measure(excluded, sign, ritz_vectors(known, sign, stage, 1, start + 1));
      end.complete = other.values(0) < end.values(last) && round < 2 * count;
      if (!end.complete) break;
      const Index place = (end.values.array() <= other.values(0)).count();
      Matrix vectors(size_, count);
      vectors << end.vectors.leftCols(place), other.vectors,
          end.vectors.middleCols(place, last - place);
      end = measure(excluded, sign, vectors);
    }
    return end;
  }

  [[nodiscard]] double least(const End& end) const {
    return (end.values - end.residuals - student_ * end.errors).minCoeff();
  }

  /// The search goes on until it has ruled out anything lower, and takes up whatever it finds.
  End searched(EndSearch& search, const Matrix& excluded, double sign, const std::string& stage) {
    const SpectrumOptions& options = estimate_.spectrum;
    const Index count = std::min(options.count, size_ - excluded.cols());
    const auto last = static_cast<Index>(journal_.count) + 2 * options.products;
    const auto left = [&] { return last - static_cast<Index>(journal_.count); };
    for (;;) {
      begin(stage);
      search.settle(sign, tolerance() / 2, std::min(options.products, left()));
      End end = measure(excluded, sign, search.vectors(sign, 0, count));
      if (!end.converged) return end;
      // A noisy neighbour may be the lowest in truth.
      double low = least(end);
      for (Index j = count; j < std::min<Index>(3, search.found()); ++j) {
        const End next = measure(excluded, sign, search.vectors(sign, j, 1));
        low = std::min(low, next.values(0) - student_ * next.errors(0));
      }
      // The basis's slack can put the search's own value below the measured one.
      const double drift = std::max(end.values(0) - search.outermost(sign), 0.0);
      if (drift > tolerance() + end.values(0) - low) return end;  // it rounds worse than it says
      low -= drift;
      const double bound = (end.values(0) - drift + low - floor_) / 2;
      begin("checking the " + stage);
      if (search.rules_out(sign, bound, left())) end.limit = low;
      if (end.limit || left() <= 0) return end;
    }
  }

  End bracketed(const Matrix& excluded, double sign, const char* stage, bool repeats, End end) {
    const std::optional<double> limit = end.limit;
    if (repeats) end = with_repeats(excluded, sign, stage, std::move(end));
    end.bracket.value = end.values.minCoeff();
    if (!has_intervals()) return end;
    const double low = std::min(least(end), limit.value_or(least(end)));
    end.converged = end.converged &&
                    (plan_.one_search ? limit.has_value()
                                      : rules_out_lower(excluded, sign, stage, end.bracket.value,
                                                        low, estimate_.spectrum.probes + 1));
    const auto [fresh_low, fresh_high] = fresh_range(end.vectors.col(0), sign);
    // An own model may have rare samples of high curvature, which either set alone can miss.
    if (end.converged) end.bracket.low = plan_.one_search ? std::min(low, fresh_low) : low;
    end.bracket.high = std::max(end.bracket.value, fresh_high);
    return end;
  }

  End lowest(const Matrix& excluded, double sign, const char* stage, bool repeats) {
    const SpectrumOptions& options = estimate_.spectrum;
    const Index count = std::min(options.count, size_ - excluded.cols());
    if (plan_.one_search) {
      EndSearch search = new_search(excluded, count, options.probes);
      return bracketed(excluded, sign, stage, repeats, searched(search, excluded, sign, stage));
    }
    return bracketed(
        excluded, sign, stage, repeats,
        measure(excluded, sign, ritz_vectors(excluded, sign, stage, count, options.probes)));
  }

  std::array<End, 2> both_ends() {
    constexpr const char* kLow = "lowest eigenvalues";
    constexpr const char* kHigh = "highest eigenvalues";
    const SpectrumOptions& options = estimate_.spectrum;
    if (!plan_.one_search)
      return {lowest(normals_, 1, kLow, options.list_ends),
              lowest(normals_, -1, kHigh, options.list_ends)};
    std::array<End, 2> ends;
    {  // A search for repeats needs this one's memory.
      EndSearch search =
          new_search(normals_, std::min(options.count, size_ - normals_.cols()), options.probes);
      ends = {searched(search, normals_, 1, kLow), searched(search, normals_, -1, kHigh)};
    }
    return {bracketed(normals_, 1, kLow, options.list_ends, std::move(ends[0])),
            bracketed(normals_, -1, kHigh, options.list_ends, std::move(ends[1]))};
  }

  Product on_other_samples(const Vector& v) {
    if (!unseen_) {
      Draws others = draws_;
      others.first += draws_.count;
      unseen_ = objective_.products(point_, others);
    }
    return apply(unseen_, v);
  }

  /// The interval on the Rayleigh quotient of v.
  std::pair<double, double> fresh_range(const Vector& v, double sign) {
    const Matrix fresh = sign * on_other_samples(v).quotients.transpose();
    const double margin = student_ * standard_errors(fresh)(0);
    return {fresh.mean() - margin, fresh.mean() + margin};
  }

  SpectrumEnd listed(const End& end, double sign, double floor) {
    const Index count = end.values.size();
    Matrix within(count, count);  // U'HU on other samples
    SpectrumEnd list{{}, end.vectors.transpose()};
    Vector values = end.values;
    std::ranges::sort(values);  // rounding may have swapped two repeats
    for (Index j = 0; j < count; ++j) {
      Interval value = j == 0 ? end.bracket : Interval{values(j), {}, {}};
      if (has_intervals() && count > 1)
        within.col(j) = sign * inner(end.vectors, on_other_samples(end.vectors.col(j)).mean);
      if (has_intervals() && j > 0) {
        const Vector top =
            eigenpairs(within.topLeftCorner(j + 1, j + 1).transpose()).vectors.col(j);
        value.high =
            std::max(value.value, fresh_range(end.vectors.leftCols(j + 1) * top, sign).second);
        if (end.converged && end.complete)
          value.low = lower_end(values, end.residuals + student_ * end.errors, j);
      }
      list.values.push_back(widen(missed_.widened(sign > 0 ? value : negated(value)), floor));
    }
    return list;
  }

  static void list_eigenvalues(const End& low, const End& high, HessianResult& result) {
    std::vector<std::pair<double, double>> pairs;
    for (Index i = 0; i < low.values.size(); ++i)
      pairs.emplace_back(low.values(i), low.residuals(i));
    for (Index i = 0; i < high.values.size() && std::ssize(pairs) < result.parameters; ++i)
      pairs.emplace_back(-high.values(i), high.residuals(i));
    std::ranges::sort(pairs);
    for (const auto& [value, residual] : pairs)
      result.hessian.eigenvalues.push_back({value, 1, residual});
  }

  Objective& objective_;
  const Vector& point_;
  const EstimateOptions& estimate_;
  const MatrixFreePlan& plan_;
  const RunOptions& run_;
  Journal& journal_;
  std::string stage_ = "gradient";
  double share_ = 0;
  Draws draws_;
  double student_;
  MissedCurvature missed_{student_};
  Objective::Products hessian_;
  Objective::Products unseen_;  // on as many other samples
  Matrix normals_;
  Index size_;
  double norm_ = 0;   // of the Hessian, from below
  double floor_ = 0;  // of rounding, about
};

}  // namespace

std::optional<MatrixFreeFindings> analyze_matrix_free(Objective& objective, const Vector& point,
                                                      const EstimateOptions& estimate,
                                                      const RunOptions& run, HessianResult& result,
                                                      const MatrixFreePlan& plan) {
  Journal journal(run);
  for (Looks looks(estimate.stop, estimate.samples, plan.first_look);;) {
    const Stopwatch look_clock;
    result.samples = looks.range().count;
    result.precision = objective.precision();
    std::optional<MatrixFreeFindings> found;
    Look look;
    try {
      found = Analysis(objective, point, estimate, plan, looks, run, journal).fill(result);
      look.doubts = found->doubts;
    } catch (const Overflow&) {
      look.finite = false;
    }
    result.seconds = journal.clock.seconds();
    look.times = {.elapsed = result.seconds, .sampling = look_clock.seconds(), .analysis = 0};
    const AfterLook next = after_look(look, estimate, looks, result);
    if (next == AfterLook::kNextLook) continue;
    if (next == AfterLook::kRepeatInDouble) objective.set_precision(Precision::kDouble);
    if (objective.precision() == result.precision) return found;
  }
}

}  // namespace warmstart
