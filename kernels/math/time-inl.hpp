// A sample's time, the noise level there and its weight in the loss. See math-inl.hpp.

/// The last k with thresholds[k] <= word, or an equal share of 2^32 each without thresholds.
WS_INLINE std::uint32_t pick(std::uint32_t word, std::uint32_t count,
                             const std::uint32_t* thresholds) {
  if (thresholds == nullptr) return static_cast<std::uint32_t>(std::uint64_t{word} * count >> 32);
  std::uint32_t low = 0;
  while (count > 1) {
    const std::uint32_t half = count / 2;
    low += thresholds[low + half] <= word ? half : 0;
    count -= half;
  }
  return low;
}

/// The highest power comes first.
template <class T, class Real, class... Rest>
WS_INLINE Real horner(Real x, double leading, Rest... rest) {
  Real sum = static_cast<T>(leading);
  ((sum = mul_add(sum, x, Real(static_cast<T>(rest)))), ...);
  return sum;
}

/// The normal quantile with these masses on either side, by Wichura's algorithm AS 241. Its last
/// branch, for masses under 1e-11, is left out.
template <class T, class Real>
WS_INLINE Real normal_quantile(Real below, Real above) {
  const Real q = (below - above) * Real(0.5);
  const Real inner = Real(static_cast<T>(0.180625)) - q * q;
  const Real outer = sqrt(Real(0) - log(if_negative(q, below, above))) - Real(static_cast<T>(1.6));
  const Real top = if_negative(
      inner,
      if_negative(q, Real(-1), Real(1)) *
          horner<T>(outer, 7.7454501427834140764e-4, 2.27238449892691845833e-2,
                    2.4178072517745061177e-1, 1.27045825245236838258, 3.64784832476320460504,
                    5.7694972214606914055, 4.6303378461565452959, 1.42343711074968357734),
      q * horner<T>(inner, 2.5090809287301226727e3, 3.3430575583588128105e4,
                    6.7265770927008700853e4, 4.5921953931549871457e4, 1.3731693765509461125e4,
                    1.9715909503065514427e3, 1.3314166789178437745e2, 3.387132872796366608));
  return top / if_negative(inner,
                           horner<T>(outer, 1.05075007164441684324e-9, 5.475938084995344946e-4,
                                     1.51986665636164571966e-2, 1.4810397642748007459e-1,
                                     6.8976733498510000455e-1, 1.6763848301838038494,
                                     2.05319162663775882187, 1.0),
                           horner<T>(inner, 5.226495278852854561e3, 2.8729085735721942674e4,
                                     3.930789580009271061e4, 2.1213794301586595867e4,
                                     5.3941960214247511077e3, 6.871870074920579083e2,
                                     4.2313330701600911252e1, 1.0));
}

/// Fills the time's row, in the form that Settings::t_low describes, and multiplies the sample's
/// weight by its cell's ratio.
template <class T, class Column>
WS_INLINE void pick_time(const Context<T>& in, Column& col, typename Column::Word word) {
  using Real = typename Column::Real;
  using Word = typename Column::Word;
  const Settings<T>& set = in.settings;
  const Rows& r = in.plan.rows;
  const bool control = in.plan.shape.control;
  if (set.cells.count == 0) {
    col.set(r.time, mul_add(col.uniform(word), Real(set.t_width), Real(set.t_low)));
    if (control) col.set(r.cell + CellLayout::control, Real(1));
    return;
  }
  const int wanted = control ? CellLayout::size : CellLayout::control;
  col.fetch(r.cell, wanted, word, [&](std::uint32_t bits) WS_LAMBDA {
    return set.cells.values + pick(bits, set.cells.count, nullptr) * CellLayout::size;
  });
  // The high half of word * count has picked the cell, and the low half is the place in it.
  const Real place = col.uniform(word * Word(set.cells.count) + Word(set.cells.count / 2));
  col.set(r.time,
          mul_add(place, col.get(r.cell + CellLayout::width), col.get(r.cell + CellLayout::start)));
  col.set(r.weight, col.get(r.weight) * col.get(r.cell + CellLayout::ratio));
}

/// One of the control's coefficients at the sample's time, negated.
template <class T, class Column>
WS_INLINE typename Column::Real minus_beta(const Context<T>& in, const Column& col, T coefficient) {
  return typename Column::Real(-coefficient) * col.get(in.plan.rows.cell + CellLayout::control);
}

/// The signal a, the noise sigma and c = a^2 / sigma^2.
template <class Real>
struct Level {
  Real decay, sigma, c;
};

template <class T, class Real>
WS_INLINE Level<Real> level_at(const Settings<T>& set, Real time) {
  if (set.time_law == TimeLaw::kLogNormal) {
    // Rounding may carry the mass to 1, and the quantile past the range's ends.
    const Real z = normal_quantile<T>(time, maximum(Real(1) - time, Real(static_cast<T>(1e-11))));
    time = maximum(mul_add(z, Real(set.log_deviation), Real(set.log_mean)), Real(set.log_low));
    time = if_negative(time - Real(set.log_high), time, Real(set.log_high));
  }
  if (set.time_law == TimeLaw::kLogNormal || set.time_law == TimeLaw::kListed) {
    const Real ratio = exp(Real(0) - time);  // a / sigma
    const Real sigma = Real(1) / sqrt(mul_add(ratio, ratio, Real(1)));
    return {ratio * sigma, sigma, ratio * ratio};
  }
  if (set.time_law == TimeLaw::kLogUniform) time = exp(time);
  const Real variance = Real(0) - expm1(Real(-2) * time);
  const Real decay = exp(Real(0) - time);
  return {decay, sqrt(variance), decay * decay / variance};
}

/// The sample's level. Also multiplies its weight by w(t).
template <class T, class Column>
WS_INLINE Level<typename Column::Real> weigh(const Context<T>& in, Column& col) {
  using Real = typename Column::Real;
  const Settings<T>& set = in.settings;
  const Rows& r = in.plan.rows;
  if (!set.time_varies) {
    if (!set.plain) col.set(r.weight, col.get(r.weight) * Real(set.fixed_weight));
    return {Real(set.decay), Real(set.sigma), Real(set.c)};
  }
  const Level<Real> level = level_at(set, col.get(r.time));
  if (!set.weight.varies()) return level;
  const Real variance = level.sigma * level.sigma;
  Real weight = Real(set.weight.variance) * variance;
  if (set.weight.has_late_terms()) {
    const Real late =
        mul_add(Real(set.weight.late_cross) * level.decay, level.sigma, Real(set.weight.late));
    weight = weight + mul_add(Real(set.weight.late_variance), variance, late) / level.c;
  }
  col.set(r.weight, col.get(r.weight) * weight);
  return level;
}
