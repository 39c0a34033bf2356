// The seam between host code and the back ends: plain structs and spans in, sums out.
// Symbols follow docs/methods.md. Every matrix here is stored row by row.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace warmstart::kernels {

/// Entries in the lower triangle of an n x n matrix.
constexpr int tri(int n) { return n * (n + 1) / 2; }

/// Where entry (a, b) of a symmetric matrix lies in its packed lower triangle.
constexpr int sym(int a, int b) { return a >= b ? tri(a) + b : tri(b) + a; }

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

  [[nodiscard]] constexpr int centre_width() const { return points ? dim : latent; }

  /// Values in one record of Job::draws: weight, t, d + D normals, the centre.
  [[nodiscard]] constexpr int draw_width() const { return 2 + latent + dim + centre_width(); }
};

/// Offsets of the moments in one vector of sums. Each is a row-major matrix, left (x) right.
struct SumLayout {
  constexpr explicit SumLayout(const Shape& s) {
    const std::int64_t dim = s.dim;
    const std::int64_t d = s.latent;
    const std::int64_t k = s.free_means ? s.modes : 0;
    own = p + k * d;
    gradient = own + (s.hessian ? k * tri(s.latent) : 0);
    gg = gradient + dim * d;
    size = xx_s = gg + d * d;
    if (!s.hessian) return;
    yx_j = xx_s + std::int64_t{xx_row(s.dim)} * tri(s.latent);
    gamma_yg = yx_j + std::int64_t{yx_row(s.dim, s.latent)} * tri(s.latent);
    t_x = gamma_yg + k * d * d * (dim + d);
    pairs = t_x + k * d * d * dim;
    size = pairs + k * (2 * d + 1) * k * (d + 1);
  }

  /// In xx_s, row xx_row(i) + j holds x_i x_j for j <= i. Row 0 holds the variance of x in a
  /// direction outside the sampled space.
  static constexpr int xx_row(int i) { return 1 + tri(i); }

  /// In yx_j, row yx_row(i, d) + j holds y_i x_j + x_i y_j for j <= i; d rows x_i g_a follow.
  static constexpr int yx_row(int i, int d) { return tri(i) + i * d; }

  static constexpr int loss = 0;          // |y|^2
  static constexpr int influence = 1;     // f, proportional to (tr J)^2
  static constexpr int influence_sq = 2;  // f^2
  static constexpr int p = 3;             // K x d: half the gradient by the means
  std::int64_t own = 0;                   // K x tri(d): the terms with delta_kl
  std::int64_t gradient = 0;              // D x d: y g' + x (Jq)'
  std::int64_t gg = 0;                    // d x d; only the lower triangle is promised
  std::int64_t xx_s = 0;                  // xx_row(D) x tri(d)
  std::int64_t yx_j = 0;                  // yx_row(D, d) x tri(d)
  std::int64_t gamma_yg = 0;              // Gamma[k][a][b] (x) [y, g]
  std::int64_t t_x = 0;                   // T[k][a][b] (x) x
  std::int64_t pairs = 0;                 // [phi, rho, omega] (x) [rho, omega]
  std::int64_t size = 0;
};

/// Roughly the multiply-adds that one sample costs. Sizes work items and budgets.
constexpr double work_per_sample(const Shape& s) {
  const double d = s.latent;
  return static_cast<double>(SumLayout(s).size) + 60.0 * (s.dim + d) + 6.0 * s.dim * d +
         (s.modes + s.teacher_modes) * (20.0 + 4.0 * d) +
         (s.hessian ? 1.5 * d * d * (s.modes + d) : 0) +
         (s.tangent ? 6.0 * d * (s.dim + s.modes) : 0);
}

struct Mixture {
  std::vector<double> means;    // modes x d, at time 0
  std::vector<double> weights;  // add up to 1; zeros allowed
};

/// What a sample starts from. A back end converts these once for a series of jobs that share them.
struct Centres {
  std::vector<double> values;   // rows of Shape::centre_width() values
  std::vector<double> weights;  // empty means equal
};

/// Everything that decides what sample i contributes.
struct Job {
  Shape shape;
  bool double_precision = false;
  std::vector<double> basis;       // V, D x d
  std::vector<double> data_basis;  // A, D x d; empty for points
  Mixture model;
  Mixture teacher;  // empty for the denoising loss
  std::vector<double>
      direction;  // for Shape::tangent: D x d for the basis, then K x d for the means
  std::shared_ptr<const Centres> centres;
  bool finite = false;  // centres are data, with no unit Gaussian around them
  bool subspace_law = false;
  bool drop_residual = false;  // take y as 0 in the derivatives, which leaves the squared term
  double t_low = 0;
  double t_high = 0;
  std::uint64_t seed = 0;
  std::vector<double> draws;         // if not empty, record i replaces the random draws of sample i
  std::vector<std::uint32_t> sobol;  // if not empty, from sobol_tables()
  std::uint32_t sobol_shift = 0;     // mask of a sequence's random shift of the word for the centre
};

/// With Sobol tables, sample 2^32 b + i is point i of the b-th of this many scrambled sequences.
inline constexpr int kSobolSequences = 16;

std::vector<std::uint32_t> sobol_tables(const Shape& shape, std::uint64_t seed);

/// Samples first, first + 1, ..., first + count - 1.
struct Range {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

/// Called on the caller's thread with the samples done so far. May throw to abandon the job.
using Progress = std::function<void(std::uint64_t)>;

/// How much work a back end wants at once.
struct Pace {
  double piece_work;     // multiply-adds in a piece of a batch. The bits depend on it.
  double piece_samples;  // the fewest samples in one, likewise
  int threads;           // pieces that keep it busy
  int ranks = 1;
};

/// f(x) = m^(-1/2) sum_r a_r max(w_r.x, 0), and the data that it descends on.
struct ReluJob {
  int dim = 0;
  bool double_precision = false;
  std::span<const double> weights;  // d x m
  std::span<const double> signs;    // a
  std::span<const double> inputs;   // d x n
  std::span<const double> labels;

  [[nodiscard]] std::int64_t width() const { return std::ssize(signs); }
};

inline constexpr int kMostPredictions = 1024;  // in one call
inline constexpr int kMoveBlock = 4096;        // neurons

/// A network in a back end's own memory. The bits depend on the job and the kind of device alone.
class ReluNetwork {
 public:
  virtual ~ReluNetwork() = default;

  /// Takes a step for each row of n values in `outputs`, and leaves f(X) after that step there.
  /// A new network's first step moves nothing, and so gives f(X) at the start.
  virtual void descend(double step_size, std::span<double> outputs) = 0;

  /// `inputs` is d x outputs.size().
  virtual void predict(std::span<const double> inputs, std::span<double> outputs) = 0;

  /// w(t) - w(0), d x count, of the neurons from `first` on: a multiple of kMoveBlock.
  virtual void read_moves(std::int64_t first, std::span<double> moves) = 0;

  /// The reverse. A step of size 0 then brings the rest of the network up to date.
  virtual void write_moves(std::int64_t first, std::span<const double> moves) = 0;

  /// For j <= i, entry (i, j) of n x n gets the number of neurons active on both samples.
  virtual void count_open_pairs(std::span<double> counts) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// "cpu" or "cuda".
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string device() const = 0;
  [[nodiscard]] virtual Pace pace() const = 0;

  /// Host memory that add_samples() takes. Throws std::invalid_argument if the device's own memory
  /// is too small.
  [[nodiscard]] virtual double host_bytes(const Shape& shape, bool double_precision) const = 0;

  /// Adds the moments of ranges[b] to the b-th block of SumLayout::size values in `sums`.
  /// The bits depend on the job, the range and the kind of device alone.
  virtual void add_samples(const Job& job, std::span<const Range> ranges, std::span<double> sums,
                           const Progress& progress) = 0;

  /// Copies what it needs of the job. Throws std::invalid_argument if the device's own memory is
  /// too small.
  virtual std::unique_ptr<ReluNetwork> open_relu(const ReluJob& job) = 0;
};

/// What the CUDA module exports under kModuleEntry. It throws std::runtime_error without a usable
/// device. Raise the suffix with any change to this file, so that a stale module is refused.
using ModuleEntry = Backend* (*)(int local_rank);  // takes that device, modulo their number
inline constexpr const char* kModuleEntry = "warmstart_cuda_backend_7";

/// The instruction sets that this build and this processor share, best first.
std::vector<std::string> cpu_instruction_sets();

/// An empty `instruction_set` picks the best.
std::unique_ptr<Backend> make_cpu_backend(int threads, const std::string& instruction_set = "");

/// Separates the random streams of one seed. Saved runs depend on these values.
enum class Purpose : std::uint32_t {
  kSamples = 0,
  kDataBasis = 1,
  kDataMeans = 2,
  kModelBasis = 3,
  kModelMeans = 4,
  kFiniteData = 5,
  kTargetBasis = 6,
  kTargetMeans = 7,
  kTargetData = 8,
  kReverse = 9,
  kDirections = 10,
  kSourceTeacher = 11,
  kTargetTeacher = 12,
  kInputs = 13,
  kLabelNoise = 14,
  kPretraining = 15,
  kHeldOut = 16,
  kWeights = 17,
  kRowOrder = 18,
  kScramble = 19,
};

/// The uniform numbers in (0, 1) that pick a sample's mode and time.
struct Choices {
  double mode;
  double time;
};

/// Item `index` of a stream, laid out as a sample is.
Choices draw_on_host(std::uint64_t seed, Purpose purpose, std::uint64_t index,
                     std::span<double> normals);

/// Keeps BLAS on the calling thread while it lives. Threads inside BLAS would compete with ours,
/// and would make the order of sums depend on their number.
class SerialBlas {
 public:
  SerialBlas();
  ~SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;

 private:
  int openmp_threads_;
};

/// OpenMP's default for this thread, as it is outside any SerialBlas.
int default_threads();

/// The BLAS library's version and the kernels that it chose for this processor.
std::string blas_description();

}  // namespace warmstart::kernels
