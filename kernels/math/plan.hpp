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

/// Offsets in the table of constants.
struct Slots {
  constexpr explicit Slots(const Shape& s, Cursor at = {})
      : basis(at.take_aligned(s.dim * s.latent)),
        data_basis(at.take_aligned(s.points ? 0 : s.dim * s.latent)),
        gram(at.take_aligned(s.latent * s.latent)),
        model(at, s.modes, s.latent),
        teacher(at, s.teacher_modes, s.latent),
        direction(at.take(s.tangent ? (s.dim + s.modes) * s.latent : 0)),
        shift_by_mean(at.take(s.tangent ? s.modes : 0)),
        size(at.next) {}
  int basis, data_basis, gram;
  MixtureSlots model, teacher;
  int direction, shift_by_mean;  // the second is M_k . mu_k, with the stored means
  int size;                      // any Control::modes follow
};

/// The rows of control-inl.hpp.
struct ControlRows {
  constexpr ControlRows() = default;
  constexpr ControlRows(const Shape& s, Cursor& at)
      : modes(at.take(2)),
        fixed(at.take(s.modes > s.teacher_modes ? s.modes : s.teacher_modes)),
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

  int modes = 0;  // the centre's two Control::modes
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
    const int k = s.free_means ? s.modes : 0;
    Cursor at;
    weight = at.take(1);
    time = at.take(1);
    normals = at.take(d + dim);
    centre = at.take(s.centre_width());
    decay = at.take(1);
    c = at.take(1);
    outside = at.take(1);
    x = at.take(dim);
    y = at.take(dim);
    z = at.take(d);
    g = at.take(d);
    mean = at.take(d);
    q = at.take(d);
    cq = at.take(d);
    omega = at.take(s.modes > s.teacher_modes ? s.modes : s.teacher_modes);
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
    if (s.control) control = ControlRows(s, at);
    size = at.next;
    if (!s.hessian) return;

    j = at.take(d * d);
    jg = at.take(d * d);
    w_j = at.take(tri(d));
    w_s = at.take(tri(d));
    gamma = at.take(k * d * d);
    t = at.take(k * d * d);
    phi = at.take(k * d);
    rho = at.take(k * (d + 1));
    w_rho = at.take(k * (d + 1));
    w_x = at.take(s.free_means ? dim : 0);
    w_yg = at.take(s.free_means ? dim + d : 0);

    const int all = SumLayout::yx_row(dim, d);
    const int least = dim + d;  // the rows of the last coordinate
    block_rows = all < most_block_rows ? all : (most_block_rows < least ? least : most_block_rows);
    xx = at.take(block_rows);
    yx = at.take(block_rows);
    size = at.next;
  }

  int weight = 0, time = 0, normals = 0, centre = 0;  // one record of Job::draws
  int decay = 0, c = 0, outside = 0;                  // a, c, the deviation of x outside the space
  int x = 0, y = 0, g = 0, q = 0, cq = 0;
  int z = 0, mean = 0;  // z and the posterior's time-0 mean, less the mixture's centre
  int omega = 0, h = 0, omega_h = 0;
  int j = 0, jg = 0;  // whole d x d matrices
  int w_g = 0, w_jq = 0, w_j = 0, w_s = 0;
  int totals = 0;  // the first sums of SumLayout, in its order
  int dy = 0, dz = 0, dm = 0, dg = 0, dq = 0, w_dg = 0, omega_s = 0, kappa = 0;  // tangent-inl.hpp
  ControlRows control;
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
  CentreTable<T> listed_times;                          // the logarithms of sigma / a
  T influence_scale;                                    // keeps (tr J)^4 inside the range of T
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

/// sums[offset + m * right_rows + n] += sum over samples of row (left + m) times row (right + n).
struct Product {
  int left, left_rows, right, right_rows;
  std::int64_t offset;
  bool bulk;  // both factors were written by set_operand(), so tensor cores may multiply them
};

}  // namespace warmstart::kernels
