// A score model's job for a back end, and the layout of its sums. Symbols follow docs/methods.md.
// Every matrix here is stored row by row.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>
#include <vector>

namespace warmstart::kernels {

/// Entries in the lower triangle of an n x n matrix.
constexpr int tri(int n) { return n * (n + 1) / 2; }

/// Where entry (a, b) of a symmetric matrix lies in its packed lower triangle.
constexpr int sym(int a, int b) { return a >= b ? tri(a) + b : tri(b) + a; }

/// A simple mixture has one subspace and unit covariances, in the model and in the data.
enum class Family { kSimple, kUnion, kFeatures };

/// The data of the other two families.
struct DataShape {
  int latent = 0;  // of all its subspaces together; 0 for the user's points
  int modes = 0;
  int width = 0;         // as UnionShape::width
  bool by_mode = false;  // a centre is the number of a mode, and not a latent of a finite draw
};

struct UnionShape {
  int width = 0;  // of the widest subspace. Every mode works in a window of so many coordinates.
  int rank = 0;   // the most that a factor has
  bool free_basis = true;
  bool free_factors = false;
  bool free_weights = false;
};

struct FeatureShape {
  static constexpr int kEmbedding = 8;  // numbers that stand for the time

  int width = 0;  // m
  bool timed = false;
  bool tanh = false;
  int readouts = 1;      // each gets its own loss
  bool gradient = true;  // for the first readout; a Hessian needs it
};

/// The sizes that fix a kernel's layout. After a reduction `dim` may be below `latent`.
struct Shape {
  int dim = 0;              // D, the dimensions sampled
  int latent = 0;           // d
  int modes = 0;            // K, the model's
  int teacher_modes = 0;    // the data's; 0 for the denoising loss
  bool points = false;      // centres are points in R^D rather than latents in R^d
  bool free_means = false;  // also differentiate by the means
  bool hessian = true;      // false sums the loss, the gradient and gg alone
  bool tangent =
      false;  // without `hessian`: the Hessian times Job::direction in the gradient's place
  bool control = false;  // subtract Job::control from each sample

  Family family = Family::kSimple;
  DataShape data = {};
  UnionShape parts = {};
  FeatureShape features = {};

  [[nodiscard]] constexpr bool simple() const { return family == Family::kSimple; }
  [[nodiscard]] constexpr int data_latent() const { return simple() ? latent : data.latent; }

  /// Those of the data's latent come first, and then the D ambient ones.
  [[nodiscard]] constexpr int normals() const { return data_latent() + dim; }

  [[nodiscard]] constexpr int centre_width() const {
    if (points) return dim;
    return data.by_mode ? 1 : data_latent();
  }

  /// Values in one record of Job::draws: weight, t, the normals, the centre.
  [[nodiscard]] constexpr int draw_width() const { return 2 + normals() + centre_width(); }

  /// What the features are made from: x, and any embedding of the time.
  [[nodiscard]] constexpr int inputs() const {
    return dim + (features.timed ? FeatureShape::kEmbedding : 0);
  }
};

/// The kernels differentiate by a mode's *natural* parameters, which are along the eigenvectors of
/// its covariance: the mean, the log-weight, and a term E_ab + E_ba in the covariance for each
/// a >= b. Those that are frozen are left out.
struct ModeLayout {
  constexpr explicit ModeLayout(const Shape& s)
      : width(s.parts.width),
        weight(s.free_means ? width : 0),
        covariance(weight + (s.parts.free_weights ? 1 : 0)),
        all(s.parts.free_factors ? entry(width, width) : covariance),
        curved(s.parts.free_factors ? entry(s.parts.rank, s.parts.rank) : covariance),
        bends(all + 1 + width),
        totals(s.hessian && all > 0 ? bends + 2 : all) {}

  /// The place of E_ab + E_ba, for a >= b.
  [[nodiscard]] constexpr int entry(int a, int b) const {
    return covariance + b * width - tri(b - 1) + (a - b);
  }

  int width;
  int weight, covariance;  // where these start, after the mean
  int all;
  int curved;  // the first so many are all that a factor of this rank moves to first order
  int bends;   // for a Hessian, omega h and a^2 omega h p_j follow the `all` slopes
  int totals;  // and then two unused places, as in SumLayout
};

/// The lower triangle of the features' second moment is cut into bands of this many columns. Each
/// is stored from its diagonal down.
inline constexpr int kBand = 128;

/// Where the band with this first column starts.
constexpr std::int64_t band_offset(std::int64_t first, std::int64_t width) {
  return first * width - first * (first - kBand) / 2;
}

/// Offsets of the moments in one vector of sums. Each is a row-major matrix, left (x) right.
struct SumLayout {
  constexpr explicit SumLayout(const Shape& s) {
    if (s.family == Family::kFeatures) {
      lay_out_features(s);
    } else if (s.family == Family::kUnion) {
      lay_out_union(s);
    } else {
      lay_out_simple(s);
    }
  }

  /// In xx_s, row xx_row(i) + j holds x_i x_j for j <= i. Row 0 holds the variance of x in a
  /// direction outside the sampled space.
  static constexpr int xx_row(int i) { return 1 + tri(i); }

  /// In yx_j, row yx_row(i, d) + j holds y_i x_j + x_i y_j for j <= i; d rows x_i g_a follow.
  static constexpr int yx_row(int i, int d) { return tri(i) + i * d; }

  static constexpr int loss = 0;  // |y|^2
  // Checkpoints hold sums in this layout, so two unused places stay here.
  static constexpr int p = 3;  // K x d: half the gradient by the means
  std::int64_t own = 0;        // K x tri(d): the terms with delta_kl
  std::int64_t gradient = 0;   // D x d: y g' + x (Jq)'
  std::int64_t gg = 0;         // d x d; only the lower triangle is promised
  std::int64_t gaps = 0;       // with a control: [c x, a 1_k] (x) [y - y0, g - g0]
  std::int64_t xx_s = 0;       // xx_row(D) x tri(d)
  std::int64_t yx_j = 0;       // yx_row(D, d) x tri(d)
  std::int64_t gamma_yg = 0;   // Gamma[k][a][b] (x) [y, g]
  std::int64_t t_x = 0;        // T[k][a][b] (x) x
  std::int64_t pairs = 0;      // [phi, rho, omega] (x) [rho, omega]
  std::int64_t size = 0;

  // A union has ModeLayout::totals values for each mode from p on, and N curved parameters in all.
  // Its gamma_yg and t_x have the left factors Gamma[a][N] and T[a][N].
  std::int64_t by_mode = 0;  // for each mode, curved x curved and then width x bends
  std::int64_t shifts = 0;   // N x N: omega p (x) omega s. Its `pairs` are Gamma' G Gamma.

  // Features have a loss for each readout, then y phi' in `gradient`, and phi phi' in `pairs`.

 private:
  constexpr void lay_out_basis(const Shape& s) {
    yx_j = xx_s + std::int64_t{xx_row(s.dim)} * tri(s.latent);
    gamma_yg = yx_j + std::int64_t{yx_row(s.dim, s.latent)} * tri(s.latent);
  }

  constexpr void lay_out_simple(const Shape& s) {
    const std::int64_t dim = s.dim;
    const std::int64_t d = s.latent;
    const std::int64_t k = s.free_means ? s.modes : 0;
    own = p + k * d;
    gradient = own + (s.hessian ? k * tri(s.latent) : 0);
    gg = gradient + dim * d;
    gaps = gg + d * d;
    size = xx_s = gaps + (s.control && s.hessian ? (dim + k) * (dim + d) : 0);
    if (!s.hessian) return;
    lay_out_basis(s);
    t_x = gamma_yg + k * d * d * (dim + d);
    pairs = t_x + k * d * d * dim;
    size = pairs + k * (2 * d + 1) * k * (d + 1);
  }

  constexpr void lay_out_union(const Shape& s) {
    const ModeLayout mode(s);
    const std::int64_t dim = s.dim;
    const std::int64_t d = s.latent;
    const std::int64_t k = s.modes;
    const std::int64_t n = k * mode.curved;
    gradient = p + k * mode.totals;
    gg = gradient + dim * d;
    size = xx_s = by_mode = gg + d * d;
    if (!s.hessian) return;
    if (n > 0) xx_s += n * mode.curved + k * mode.width * mode.bends;
    pairs = xx_s;
    if (s.parts.free_basis) {
      lay_out_basis(s);
      t_x = gamma_yg + n * d * (dim + d);
      pairs = t_x + n * d * dim;
    }
    shifts = pairs + n * n;
    size = shifts + n * n;
  }

  constexpr void lay_out_features(const Shape& s) {
    const std::int64_t m = s.features.width;
    xx_s = gradient = s.features.readouts;
    size = pairs = gradient + (s.features.gradient ? s.dim * m : 0);
    const std::int64_t last = (m - 1) / kBand * kBand;
    if (s.hessian) size += band_offset(last, m) + (m - last) * (m - last);
  }
};

/// Roughly the multiply-adds that one sample costs. Sizes work items and budgets.
constexpr double work_per_sample(const Shape& s) {
  const double d = s.latent;
  const double common =
      static_cast<double>(SumLayout(s).size) + 60.0 * (s.dim + d) + 6.0 * s.dim * d;
  if (s.simple()) {
    return common + (s.modes + s.teacher_modes) * (20.0 + 4.0 * d) +
           (s.hessian ? 1.5 * d * d * (s.modes + d) : 0) +
           (s.tangent ? 6.0 * d * (s.dim + s.modes) : 0) +
           (s.control ? (s.tangent ? 10.0 : 4.0) * d * s.dim + d * (s.modes + s.teacher_modes) : 0);
  }
  const double data =
      3.0 * s.dim * s.data.latent + s.data.modes * s.data.width * (40.0 + 6.0 * s.data.width);
  if (s.family == Family::kFeatures)
    return common + data + s.features.width * (40.0 + s.dim * (1.0 + s.features.readouts));
  const double w = s.parts.width;
  const double n = 1.0 * s.modes * ModeLayout(s).curved;
  const double pass =
      common + data + s.modes * (4 * d + w * (40 + (s.tangent ? 18 : 6) * w)) +
      (s.hessian ? s.modes * (2 * d * d + w * w * w) + d * (2 * d * d + n * (n + 4 * d)) : 0);
  return s.control ? 2 * pass : pass;
}

struct Mixture {
  std::vector<double> means;    // modes x d, at time 0; in a union, modes x width along `frames`
  std::vector<double> weights;  // add up to 1; zeros allowed

  // For each mode of a union. A frame is width x width, with an eigenvector of the covariance in
  // each column. Rows outside the mode's subspace are zero, and so are the columns left over.
  std::vector<double> windows = {};  // the latent coordinate at which its frame's rows start
  std::vector<double> frames = {};
  std::vector<double> variances = {};  // along each column
};

/// What a sample starts from. A back end converts these once for a series of jobs that share them.
struct Centres {
  std::vector<double> values;   // rows of Shape::centre_width() values
  std::vector<double> weights;  // empty means equal
};

/// How a sample's time is drawn between Job::t_low and Job::t_high.
struct TimeLaw {
  enum Kind { kUniform, kLogUniform, kLogNormal, kListed } kind = kUniform;
  double log_mean = 0;  // of ln(sigma / a), for kLogNormal
  double log_deviation = 1;
  std::vector<double> listed = {};

  /// That normal law between two times: the mass in its tail before them, and the mass inside. The
  /// deviation is negative if the tail is the upper one, so that a small mass keeps its digits.
  struct Cut {
    double before, inside, deviation;
  };
  [[nodiscard]] Cut cut(double t_low, double t_high) const {
    const double deviation = log_noise(t_low) > log_mean ? -log_deviation : log_deviation;
    const auto mass = [&](double t) {
      return std::erfc((log_mean - log_noise(t)) / deviation / std::numbers::sqrt2) / 2;
    };
    return {std::fmin(mass(t_low), mass(t_high)), std::abs(mass(t_high) - mass(t_low)), deviation};
  }

  /// ln(sigma / a).
  static double log_noise(double t) { return t + std::log(-std::expm1(-2 * t)) / 2; }
};

/// With c = a^2 / sigma^2, w(t) = variance sigma^2 + (late_variance sigma^2 + late + late_cross a
/// sigma) / c. Every weighting has that form but the score's own, w = 1, for which all four are 0.
template <class T>
struct TimeWeight {
  T variance = 0, late_variance = 0, late = 0, late_cross = 0;

  [[nodiscard]] constexpr bool has_late_terms() const { return late_variance != 0 || late != 0; }
  [[nodiscard]] constexpr bool varies() const { return variance != 0 || has_late_terms(); }

  [[nodiscard]] double at(double t) const {
    if (!varies()) return 1;
    const double noise = -std::expm1(-2 * t);
    if (!has_late_terms()) return variance * noise;
    return variance * noise +
           (late_variance * noise + late + late_cross * std::exp(-t) * std::sqrt(noise)) *
               std::expm1(2 * t);
  }
};

/// A piece of the range of t, or one of the listed times.
struct TimeCell {
  double t_low, t_high;
  double first, mass;  // the uniform numbers that stand for these times under the job's own law
  double ratio;        // the probability under that law, over the probability of being drawn
  double control;      // multiplies the control's coefficients
};

/// Importance sampling: draws from other laws than the job's own, which each sample's weight
/// undoes.
struct Importance {
  std::vector<TimeCell> times = {};  // ascending, and each drawn equally often
  std::vector<double> centres = {};  // the probability of drawing each

  [[nodiscard]] bool any() const { return !times.empty() || !centres.empty(); }
};

/// The control variate is the same sample with each posterior fixed on one mode. A union has one
/// coefficient for all its sums.
struct Control {
  double loss = 0, gradient = 0, curvature = 0;  // its coefficient in each kind of sum
  std::vector<double> modes = {};  // for each centre, the model's mode and then the teacher's

  [[nodiscard]] bool any() const { return loss != 0 || gradient != 0 || curvature != 0; }
};

/// Everything that decides what sample i contributes.
struct Job {
  Shape shape;
  bool double_precision = false;
  std::vector<double> basis;       // V, D x d; for features [W U], m x Shape::inputs()
  std::vector<double> data_basis;  // A, D x d; empty for points
  Mixture model;
  Mixture teacher;  // the data's modes; a simple mixture has none under the denoising loss

  /// For Shape::tangent: D x d for the basis, then K x d for the means. In their place a union has,
  /// for each mode and along its frame, a mean, a log-weight and a whole covariance. Features have
  /// their readouts here, each D x m, and Shape::tangent only drops their target.
  std::vector<double> direction;
  std::shared_ptr<const Centres> centres;
  bool finite = false;  // centres are data, with no unit Gaussian around them
  bool subspace_law = false;
  bool drop_residual = false;  // take y as 0 in the derivatives, which leaves the squared term
  double t_low = 0;
  double t_high = 0;
  TimeLaw times;  // neither applies to `draws`, whose records hold both
  TimeWeight<double> weight;
  Importance importance;  // an empty part leaves its own law
  Control control;        // for Shape::control, which excludes `draws`
  std::uint64_t seed = 0;
  std::vector<double> draws;         // if not empty, record i replaces the random draws of sample i
  std::vector<std::uint32_t> sobol;  // if not empty, from sobol_tables()
  std::uint32_t sobol_shift = 0;     // mask of a sequence's random shift of the word for the centre
};

/// With Sobol tables, sample 2^32 b + i is point i of the b-th of this many scrambled sequences.
inline constexpr int kSobolSequences = 16;

std::vector<std::uint32_t> sobol_tables(const Shape& shape, std::uint64_t seed);

}  // namespace warmstart::kernels
