// Options and results that hold for every model. docs/reference.md explains each of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>
#include "warmstart/interval.hpp"
#include "warmstart/version.hpp"

namespace warmstart {

enum class Method { kAuto, kReduced, kDirect, kExact, kMatrixFree };
enum class Precision { kAuto, kMixed, kDouble };
enum class Sampler { kPhilox, kSobol, kAuto };
enum class BackendChoice { kAuto, kCpu, kCuda };
enum class Verdict { kConvex, kNonconvex, kUnresolved };

enum class Quantity { kSmallest, kLoss, kGradient, kLargest };

/// The first rule that is met ends the run. An error is half the width of the quantity's interval.
struct Stopping {
  std::optional<double> absolute = {};
  std::optional<double> relative = {};
  Quantity quantity = Quantity::kSmallest;
  bool sign = false;  ///< of the smallest eigenvalue
  std::optional<double> seconds = {};

  [[nodiscard]] bool any() const { return absolute || relative || sign || seconds; }
};

/// All but `count` and `list_ends` are for the matrix-free method.
struct SpectrumOptions {
  std::int64_t count = 2;        ///< eigenvalues at each end
  double tolerance = 1e-4;       ///< on their residuals, as a share of the Hessian's norm
  std::int64_t products = 1000;  ///< about the most for each end
  std::int64_t probes = 8;       ///< random vectors for the trace and the density
  std::int64_t steps = 24;       ///< nodes of the density from each
  bool list_ends = false;        ///< give HessianResult::lowest and highest
};

/// As EstimateOptions::samples: the hessian() of a Problem takes what gives the smallest eigenvalue
/// to 0.5%, and at most kDefaultSamples. Everything else takes kDefaultSamples.
inline constexpr std::uint64_t kAutoSamples = 0;
inline constexpr std::uint64_t kDefaultSamples = 10'000'000;

struct EstimateOptions {
  Method method = Method::kAuto;
  Precision precision = Precision::kAuto;
  std::uint64_t samples = kAutoSamples;
  std::uint64_t seed = 0;
  bool terms = false;       ///< also estimate the squared and cross terms
  bool closed_form = true;  ///< also compute the closed form where it is cheap
  Stopping stop = {};       ///< with a rule, `samples` is the most that one estimate takes
  SpectrumOptions spectrum = {};
  Sampler sampler = Sampler::kAuto;
  std::optional<bool> control = {};     ///< subtract the control variate; by default where it pays
  std::optional<bool> importance = {};  ///< draw the times and the modes where the variance is
};

struct Session;

struct RunOptions {
  BackendChoice backend = BackendChoice::kAuto;
  int threads = 0;  ///< 0 means OpenMP's default
  /// Called on the caller's thread with the stage's name and its share done, from 0 to 1.
  /// An exception thrown here abandons the run.
  std::function<void(const std::string&, double)> progress = {};
  /// Called before the work starts with the reason, if BackendChoice::kAuto takes the CPU.
  std::function<void(const std::string&)> on_fallback = {};
  Session* session = nullptr;  ///< the program's own; leave it null
};

/// For the exact method, `standard_error` is the difference between the last two rules.
struct Measured {
  double value = 0;
  std::optional<double> standard_error;
  double rounding = 0;  ///< the error of the arithmetic, which more samples do not shrink
};

struct Eigenvalue {
  double value = 0;
  std::int64_t multiplicity = 1;
  std::optional<double> residual = {};  ///< |Hv - value v|, for the matrix-free method
};

/// A symmetric matrix over the parameters, V row by row and then the others, in its reduced form:
/// (Q (x) I) core (Q (x) I)' + (I - QQ') (x) spare, where Q is HessianResult::span. Random features
/// have no core, and are I (x) spare.
struct Curvature {
  Matrix core;
  Matrix spare;                         ///< of a mixture, empty if Q is
  std::vector<Eigenvalue> eigenvalues;  ///< ascending
  Interval smallest;
  Verdict verdict = Verdict::kUnresolved;
};

/// The Hessian on the complement of the rotations that leave the loss unchanged.
struct ModuloSymmetry {
  int modes = 0;
  std::optional<Interval> smallest;  ///< absent if the rotations fill the space
  Verdict verdict = Verdict::kUnresolved;
};

struct ClosedForm {
  double loss = 0;
  double smallest = 0;
  double error = 0;         ///< of `smallest`
  Vector eigenvalues = {};  ///< of random features: all of them, ascending and without repeats
};

/// The control variate's coefficient in each quantity, which is 0 where it would not help.
struct FittedControl {
  double loss = 0;
  double gradient = 0;
  double hessian = 0;
  double gain = 1;  ///< roughly, how many times it cuts the variance of the smallest eigenvalue
};

enum class StopReason { kError, kSign, kSeconds, kSamples, kRounding };

struct Stopped {
  StopReason reason = StopReason::kSamples;
  int looks = 0;
  std::uint64_t samples_drawn = 0;  ///< by all looks; the result rests on the last
  double student = 0;               ///< standard errors on each side of a 95% interval
  double error = 0;
  std::optional<double> target;
  std::optional<double> samples_needed;  ///< forecasts, where no rule was met
  std::optional<double> seconds_needed;
};

struct MatrixFree {
  Measured trace;
  Vector nodes;    ///< of the spectral density, ascending
  Vector weights;  ///< add up to 1
  std::int64_t products = 0;
  bool converged = false;
  std::uint64_t first_sample = 0;  ///< of those that the products took
};

struct HessianResult {
  std::string backend;
  std::string device;
  Method method = Method::kAuto;           ///< as run, never kAuto
  Precision precision = Precision::kAuto;  ///< likewise
  std::uint64_t samples = 0;               ///< 0 for the exact method
  std::uint64_t seed = 0;
  Sampler sampler = Sampler::kPhilox;  ///< as run
  double seconds = 0;
  std::int64_t parameters = 0;

  Measured loss;
  Measured gradient_norm;
  Vector gradient;
  Vector gradient_error;  ///< each entry's standard error; empty when the samples are too few

  Matrix span;  ///< Q, D x r; empty where Q = I, and with a frozen basis
  Curvature hessian;
  double rounding_floor = 0;  ///< already part of the Hessian's intervals
  std::optional<ModuloSymmetry> modulo_symmetry;
  std::optional<Curvature> squared;  ///< N in H = 2 (N + M)
  std::optional<Curvature> cross;    ///< M
  std::optional<ClosedForm> exact;
  std::optional<Stopped> stopped;
  std::optional<MatrixFree> matrix_free;  ///< then `hessian` has no matrices, and only the ends
  std::optional<double> subspace_error;   ///< |VV' - AA'|_F
  std::vector<std::string> warnings;
  Interval largest = {};
  SpectrumEnd lowest = {};  ///< if SpectrumOptions::list_ends asks for them
  SpectrumEnd highest = {};
  std::optional<FittedControl> control = {};
  bool importance = false;  ///< some times or modes were drawn more often than their weight

  /// `hessian`, `squared` or `cross` as a whole matrix, which has D^2 d^2 entries or more.
  [[nodiscard]] Matrix dense(const Curvature& curvature) const;
};

}  // namespace warmstart
