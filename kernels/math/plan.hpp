// Where the per-sample formulas find their constants and keep their values.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "kernels/mixture.hpp"
#include "kernels/random.hpp"
#include "kernels/range.hpp"

namespace warmstart::kernels {

/// Hands out consecutive offsets.
struct Cursor {
  int next = 0;
  constexpr int take(int count) { return (next += count) - count; }

  /// Matrices of constants start at multiples of this, so that a GPU can load four at a time.
  static constexpr int kAlignment = 4;
  constexpr int take_aligned(int count) {
    next = (next + kAlignment - 1) / kAlignment * kAlignment;
    return take(count);
  }
};

/// Offsets of one mixture's constants. Its means are stored less their weighted centre, which
/// keeps the logits small when every mode lies far from the origin.
struct MixtureSlots {
  constexpr MixtureSlots(Cursor& at, int count, int latent)
      : modes(count),
        centre(at.take(latent)),
        means(at.take_aligned(count * latent)),
        log_weight(at.take(count)),
        half_norm(at.take(count)) {}
  int modes, centre, means, log_weight, half_norm;
};

/// Offsets of a union's constants. All but the first are within one mode's.
struct UnionSlots {
  constexpr UnionSlots(Cursor& at, int count, int window_width)
      : modes(count),
        width(window_width),
        variances(inside + width),
        mean(variances + width),
        frame(mean + width),
        stride(frame + width * width),
        first(at.take(count * stride)) {}

  static constexpr int window = 0, log_weight = 1;
  static constexpr int inside = 2;  // 1 for each coordinate of the window that is in the subspace
  int modes, width;
  int variances, mean, frame, stride, first;
};

/// Offsets in the table of constants.
struct Slots {
  constexpr explicit Slots(const Shape& s, Cursor at = {})
      : basis(at.take_aligned(s.dim * s.latent + s.features.width * s.inputs())),
        data_basis(at.take_aligned(s.points ? 0 : s.dim * s.data_latent())),
        gram(at.take_aligned(s.latent * s.latent)),
        model(at, s.simple() ? s.modes : 0, s.latent),
        teacher(at, s.simple() ? s.teacher_modes : 0, s.latent),
        parts(at, s.simple() ? 0 : s.modes, s.parts.width),
        data(at, s.data.modes, s.data.width),
        direction(at.take(direction_size(s))),
        shift_by_mean(at.take(s.tangent ? s.modes : 0)),
        size(at.next) {}

  /// One mode's share of a union's direction.
  static constexpr int mode_direction(int width) { return width + 1 + width * width; }

  static constexpr int direction_size(const Shape& s) {
    if (s.family == Family::kFeatures) return s.features.readouts * s.dim * s.features.width;
    if (!s.tangent) return 0;
    return s.dim * s.latent + s.modes * (s.simple() ? s.latent : mode_direction(s.parts.width));
  }

  int basis, data_basis, gram;
  MixtureSlots model, teacher;
  UnionSlots parts, data;
  int direction, shift_by_mean;  // the second is M_k . mu_k, with the stored means
  int size;
};

constexpr int larger(int a, int b) { return a > b ? a : b; }

/// The rows of union-inl.hpp and of the files that build on it.
struct UnionRows {
  constexpr UnionRows() = default;
  constexpr UnionRows(const Shape& s, Cursor& at) {
    const int windows = s.modes * s.parts.width;
    const int d = s.latent;
    for (int* row : {&p, &b, &v, &own_g, &work})
      *row = at.take(larger(windows, s.data.modes * s.data.width));
    for (int* row : {&q_hat, &bq}) *row = at.take(windows);
    u = at.take(s.modes * d);
    held = at.take(s.control ? 1 : 0);
    if (s.tangent) {
      for (int* row : {&dv, &own_dg, &dq_hat}) *row = at.take(windows);
    }
    if (!s.hessian) return;
    const int n = s.modes * ModeLayout(s).curved;
    t = at.take(s.modes * d);
    w_p = at.take(windows);
    exact = at.take(n > 0 ? 2 * s.modes * d : 0);
    for (int* row : {&gamma, &w_g_gamma, &link}) *row = at.take(n * d);
    for (int* row : {&omega_p, &w_omega_s, &own}) *row = at.take(n);
  }

  // A window for each mode. `own_g`, `bq` and `own_dg` are in the latent's coordinates, and the
  // others along the mode's frame.
  int p = 0, b = 0, v = 0, own_g = 0, work = 0, q_hat = 0, bq = 0, w_p = 0;
  int dv = 0, own_dg = 0, dq_hat = 0;
  int held = 0;                             // 1 in the control's pass, and otherwise 0
  int u = 0, t = 0;                         // K x d
  int exact = 0;                            // K x 2d: one Gamma and G Gamma, before any rounding
  int gamma = 0, w_g_gamma = 0, link = 0;   // d x N; the last is T
  int omega_p = 0, w_omega_s = 0, own = 0;  // N
};

/// What the kernels read of a TimeCell. The first two are in the form of the time's row.
struct CellLayout {
  static constexpr int start = 0, width = 1, ratio = 2, control = 3, size = 4;
};

/// What a job notes of each centre: its probability over that of being drawn, and its two
/// Control::modes.
struct NoteLayout {
  static constexpr int ratio = 0, modes = 1, size = 3;
};

/// The rows of control-inl.hpp.
struct ControlRows {
  constexpr ControlRows() = default;
  constexpr ControlRows(const Shape& s, Cursor& at)
      : fixed(at.take(larger(s.modes, s.teacher_modes))),
        teacher_gap(at.take(s.latent)),
        y(at.take(s.dim)),
        g(at.take(s.latent)),
        q(at.take(s.latent)),
        w_g(at.take(s.latent)),
        w_gg(at.take(s.latent)),
        w_gaps(at.take(s.dim + s.latent)),
        levers(at.take(s.hessian ? s.dim + s.modes : 0)),
        dy(at.take(s.tangent ? s.dim : 0)),
        dg(at.take(s.tangent ? s.latent : 0)) {}

  int fixed = 0;  // the fixed posterior, 1_k
  int teacher_gap = 0;
  int y = 0, g = 0, q = 0;
  int w_g = 0, w_gg = 0;       // right factors of the gradient and of gg
  int w_gaps = 0, levers = 0;  // right and left factors of SumLayout::gaps
  int dy = 0, dg = 0;
};

/// A sample is a column of numbers; these are its rows. Rows named w_* carry the sample's weight
/// and are the right factors of the products. Rows that one product reads together are adjacent.
struct Rows {
  constexpr Rows(const Shape& s, int most_block_rows) {
    const int dim = s.dim;
    const int d = s.latent;
    const int k = s.free_means && s.simple() ? s.modes : 0;
    const int widest = larger(d, s.data_latent());
    Cursor at;
    weight = at.take(1);
    time = at.take(1);
    normals = at.take(s.normals());
    centre = at.take(s.centre_width());
    cell = at.take(CellLayout::size);
    notes = at.take(NoteLayout::size);
    decay = at.take(1);
    c = at.take(1);
    outside = at.take(1);
    x = at.take(s.inputs());
    y = at.take(dim);
    z = at.take(widest);
    g = at.take(widest);
    mean = at.take(d);
    q = at.take(d);
    cq = at.take(d);
    omega = at.take(larger(s.modes, s.teacher_modes));
    h = at.take(s.modes);
    omega_h = at.take(s.modes);
    w_g = at.take(d);
    w_jq = at.take(d);
    totals = at.take(static_cast<int>(SumLayout(s).gradient));
    if (s.tangent) {
      dy = at.take(dim);
      for (int* row : {&dz, &dm, &dg, &dq, &w_dg}) *row = at.take(d);
      omega_s = at.take(s.modes);
      kappa = at.take(s.modes);
    }
    if (s.control && s.simple()) control = ControlRows(s, at);
    if (!s.simple()) parts = UnionRows(s, at);
    features = at.take(s.features.width);
    outputs = at.take(s.features.width > 0 ? s.features.readouts * dim : 0);
    size = at.next;
    if (!s.hessian || s.family == Family::kFeatures) return;

    j = at.take(d * d);
    jg = at.take(d * d);
    w_j = at.take(tri(d));
    w_s = at.take(tri(d));
    gamma = at.take(k * d * d);
    t = at.take(k * d * d);
    phi = at.take(k * d);
    rho = at.take(k * (d + 1));
    w_rho = at.take(k * (d + 1));
    const bool linked = s.free_means || ModeLayout(s).all > 0;
    w_x = at.take(linked ? dim : 0);
    w_yg = at.take(linked ? dim + d : 0);

    const int all = SumLayout::yx_row(dim, d);
    const int least = dim + d;  // the rows of the last coordinate
    block_rows = all < most_block_rows ? all : (most_block_rows < least ? least : most_block_rows);
    xx = at.take(block_rows);
    yx = at.take(block_rows);
    size = at.next;
  }

  int weight = 0, time = 0, normals = 0, centre = 0;  // one record of Job::draws
  int cell = 0, notes = 0;
  int decay = 0, c = 0, outside = 0;  // a, c, the deviation of x outside the space
  int x = 0, y = 0, g = 0, q = 0, cq = 0;
  int z = 0, mean = 0;  // z and the posterior's time-0 mean, less the mixture's centre
  int omega = 0, h = 0, omega_h = 0;
  int j = 0, jg = 0;  // whole d x d matrices
  int w_g = 0, w_jq = 0, w_j = 0, w_s = 0;
  int totals = 0;  // the first sums of SumLayout, in its order
  int dy = 0, dz = 0, dm = 0, dg = 0, dq = 0, w_dg = 0, omega_s = 0, kappa = 0;  // tangent-inl.hpp
  ControlRows control;
  UnionRows parts;
  int features = 0, outputs = 0;
  int gamma = 0, t = 0, phi = 0;
  int rho = 0, w_rho = 0;  // K x d values of rho, then K of a omega
  int w_x = 0, w_yg = 0;
  int xx = 0, yx = 0, block_rows = 0;  // a window on the left factors of xx_s and yx_j
  int size = 0;
};

struct Plan {
  constexpr Plan(const Shape& sizes, int most_block_rows)
      : shape(sizes), slots(sizes), rows(sizes, most_block_rows) {}
  Shape shape;
  Slots slots;
  Rows rows;
};

template <class T>
struct CentreTable {
  const T* values;
  const std::uint32_t* thresholds;  // where each centre's share of 2^32 starts; null if equal
  std::uint32_t count;
};

/// Later normals come from Philox.
inline constexpr int kSobolNormals = 126;

/// One coordinate's table. A point's digits, in reverse order, are the XOR of an entry for each
/// byte of its index. The lowest byte's entries stand twice, so that a vector may be loaded from
/// any.
struct SobolLayout {
  static constexpr int byte(int n) { return n == 0 ? 0 : 256 * (n + 1); }
  static constexpr int keys = 1280;  // two for each sequence
  static constexpr int size = keys + 2 * kSobolSequences;

  static constexpr std::uint32_t upper_bytes(const std::uint32_t* table, std::uint32_t index) {
    return table[byte(1) + (index >> 8 & 255)] ^ table[byte(2) + (index >> 16 & 255)] ^
           table[byte(3) + (index >> 24)];
  }
};

/// The part of a job that does not change the layout.
template <class T>
struct Settings {
  T t_low, t_width;  // of the time's row: t, ln t, or the normal mass below ln(sigma / a)
  T decay, sigma, c, fixed_weight;  // at the earliest time
  bool plain;  // uniform times of weight 1, which need none of the next four lines
  TimeLaw::Kind time_law;
  TimeWeight<T> weight;
  T log_mean, log_deviation, log_low, log_high;
  CentreTable<T> cells;  // by CellLayout; none if the whole range is drawn by its own law
  const T* notes;        // by NoteLayout; null if the job needs none
  T control_loss, control_gradient, control_curvature;  // the coefficients of Job::control
  bool time_varies, finite, subspace_law, denoising, drop_residual;
  std::uint32_t draw_count;
  std::uint64_t seed;
  CentreTable<T> centres;
  const T* draws;              // null for random draws
  const std::uint32_t* sobol;  // null for Philox
  std::uint32_t sobol_shift;
};

template <class T>
struct Context {
  Plan plan;
  Settings<T> settings;
  const T* table;
};

/// Row (to + m) of each sample = sum over n of its row (from + n) times a constant, which is
/// table[matrix + m * inputs + n].
struct Layer {
  int matrix, outputs, inputs, from, to;
};

/// sums[offset + m * right_rows + n] += sum over samples of row (left + m) times row (right + n).
struct Product {
  int left, left_rows, right, right_rows;
  std::int64_t offset;
  bool bulk;  // both factors were written by set_operand(), so tensor cores may multiply them
};

}  // namespace warmstart::kernels
