#include "tests/support/reference.hpp"

#include <cmath>
#include <numbers>

namespace warmstart::test::reference {
namespace {

using Eigen::Index;

/// v + a e1 + b e2 + ab e1 e2, with e1^2 = e2^2 = 0.
struct Dual {
  Dual(Exact value = 0, Exact first = 0, Exact second = 0, Exact both = 0)
      : v(value), a(first), b(second), ab(both) {}
  Exact v, a, b, ab;
};

Dual operator+(const Dual& p, const Dual& q) {
  return {p.v + q.v, p.a + q.a, p.b + q.b, p.ab + q.ab};
}
Dual operator*(const Dual& p, const Dual& q) {
  return {p.v * q.v, p.a * q.v + p.v * q.a, p.b * q.v + p.v * q.b,
          p.ab * q.v + p.a * q.b + p.b * q.a + p.v * q.ab};
}
Dual operator-(const Dual& p, const Dual& q) { return p + Dual(-1) * q; }
Dual chain(const Dual& p, Exact value, Exact slope, Exact bend) {
  return {value, slope * p.a, slope * p.b, slope * p.ab + bend * p.a * p.b};
}
Dual operator/(const Dual& p, const Dual& q) {
  return p * chain(q, 1 / q.v, -1 / (q.v * q.v), 2 / (q.v * q.v * q.v));
}
Dual exponential(const Dual& p) {
  const Exact value = std::exp(p.v);
  return chain(p, value, value, value);
}
Exact exponential(Exact p) { return std::exp(p); }
Exact value_of(const Dual& p) { return p.v; }
Exact value_of(Exact p) { return p; }

/// The basis row by row, then the means row by row.
template <class Number>
std::vector<Number> parameters_of(const Matrix& basis, const Matrix& means) {
  std::vector<Number> values;
  for (const Matrix* m : {&basis, &means}) {
    for (Index i = 0; i < m->size(); ++i) values.emplace_back((*m)(i / m->cols(), i % m->cols()));
  }
  return values;
}

/// V (sum_k omega_k m_k + c V'x), where omega_k is proportional to pi_k N(V'x; m_k, I).
template <class Number>
std::vector<Number> output(std::vector<Number> p, Index d, const Vector& weights, bool symmetric,
                           const Sample& sample) {
  const Index dim = sample.x.size();
  for (Index a = 0; symmetric && a < d; ++a) p.push_back(Number(0) - p[dim * d + a]);
  const Index modes = std::ssize(p) / d - dim;
  const Number decay = std::exp(-sample.t);

  std::vector<Number> z(d);
  for (Index i = 0; i < dim * d; ++i) z[i % d] = z[i % d] + p[i] * Number(sample.x(i / d));
  std::vector<Number> logits(modes);
  Exact peak = -INFINITY;
  for (Index k = 0; k < modes; ++k) {
    logits[k] = weights.size() > 0 ? std::log(static_cast<Exact>(weights(k))) : 0;
    for (Index a = 0; a < d; ++a) {
      const Number m = decay * p[(dim + k) * d + a];
      logits[k] = logits[k] + m * (z[a] - Number(0.5) * m);
    }
    peak = std::max(peak, value_of(logits[k]));
  }
  Number total = 0;
  std::vector<Number> mean(d);
  for (Index k = 0; k < modes; ++k) {
    if (weights.size() > 0 && weights(k) == 0) continue;
    const Number density = exponential(logits[k] - Number(peak));
    total = total + density;
    for (Index a = 0; a < d; ++a) mean[a] = mean[a] + density * decay * p[(dim + k) * d + a];
  }
  std::vector<Number> result(dim);
  for (Index a = 0; a < d; ++a) {
    const Number g = mean[a] / total + Number(1 / std::expm1(2 * sample.t)) * z[a];
    for (Index i = 0; i < dim; ++i) result[i] = result[i] + p[i * d + a] * g;
  }
  return result;
}

/// Also calls visit() with each entry of each residual.
template <class Number, class Visit>
Number mean_loss(const Model& model, const std::vector<Number>& p,
                 const std::vector<Sample>& samples, const Visit& visit) {
  Number sum = 0;
  for (const Sample& sample : samples) {
    const auto y = output(p, model.basis.cols(), model.weights, model.symmetric, sample);
    for (Index i = 0; i < sample.x.size(); ++i) {
      const Number residual = (y[i] - Number(sample.target(i))) * Number(std::sqrt(sample.weight));
      visit(residual);
      sum = sum + residual * residual;
    }
  }
  return sum / Number(static_cast<Exact>(samples.size()));
}

Derivatives sized_for(const Model& model) {
  const Index n = model.basis.size() + (model.free.means ? model.means.size() : 0);
  return {0, Vector(n), Matrix(n, n), Matrix(n, n)};
}

Index choose(std::uint32_t word, Index count, const Vector& weights) {
  const double u = word * 0x1p-32;
  if (weights.size() == 0) return static_cast<Index>(u * static_cast<double>(count));
  Index k = 0;
  for (double below = weights(0); k + 1 < count && u * weights.sum() >= below;)
    below += weights(++k);
  return k;
}

Exact draw_time(const Loss& loss, Exact u) {
  Exact low = loss.t_low;
  Exact high = loss.t_high;
  if (loss.times == Times::kUniform) return low + u * (high - low);
  if (loss.times == Times::kLogUniform) return low * std::pow(high / low, u);
  if (loss.times == Times::kListed) return loss.listed(static_cast<Index>(u * loss.listed.size()));
  const auto below = [&](Exact t) {
    return std::erfc((loss.log_mean - std::log(std::expm1(2 * t)) / 2) / loss.log_deviation /
                     std::sqrt(2.0L)) /
           2;
  };
  if (below(low) > 0.5) u = 1 - u;  // a range above the median is drawn from its far end
  const Exact wanted = below(low) + u * (below(high) - below(low));
  for (int i = 0; i < 80; ++i) (below((low + high) / 2) < wanted ? low : high) = (low + high) / 2;
  return low;
}

/// From how each network's output depends on the score s: for one, the noise is -sigma s.
Exact weight_at(const Loss& loss, Exact t) {
  const Exact a = std::exp(-t);
  const Exact sigma = std::sqrt(-std::expm1(-2 * t));
  const Exact noise = -sigma;
  const Exact clean = sigma * sigma / a;
  const Exact level = sigma / a;
  const Exact edm = std::hypot(level, loss.sigma_data) / (level * loss.sigma_data);
  const std::array<Exact, 6> slopes{
      1, noise, clean, a * noise - sigma * clean, noise - clean, edm * clean};
  return std::pow(slopes[static_cast<int>(loss.weighting)], 2);
}

Sample draw_one(const Problem& problem, std::uint64_t seed, std::uint64_t index) {
  const Data& data = problem.data;
  const Index dim = problem.model.basis.rows();
  const Index d = problem.model.basis.cols();
  const auto word = [&](Index n) {
    return philox({static_cast<std::uint32_t>(n / 4), 0, static_cast<std::uint32_t>(index),
                   static_cast<std::uint32_t>(index >> 32)},
                  seed)[n % 4];
  };
  const auto uniform = [&](Index n) { return (word(n) + 0.5L) / 0x1p32L; };
  Column normals(d + dim);
  for (Index j = 0; j < d + dim; ++j) {
    const Exact angle = 2 * std::numbers::pi_v<Exact> * uniform(3 + j / 2 * 2);
    normals(j) = std::sqrt(-2 * std::log(uniform(2 + j / 2 * 2))) *
                 (j % 2 == 0 ? std::sin(angle) : std::cos(angle));
  }

  Sample sample;
  sample.t = draw_time(problem.loss, uniform(1));
  sample.weight = weight_at(problem.loss, sample.t);
  const Exact decay = std::exp(-sample.t);
  const Exact sigma = std::sqrt(-std::expm1(-2 * sample.t));
  const bool points = data.points.size() > 0;
  const bool finite = points || data.latents.size() > 0;
  const Matrix& rows = points ? data.points : (finite ? data.latents : data.means);
  const Column centre =
      rows.row(choose(word(0), rows.rows(), finite ? Vector() : data.weights)).cast<Exact>();
  const auto embed = [&](const Column& z) {
    return Column(data.basis.cast<Exact>().lazyProduct(z));
  };

  const Column clean = points ? centre : embed(finite ? centre : centre + normals.head(d));
  sample.x = decay * clean + sigma * normals.tail(dim);
  if (data.law == Law::kSubspace) {
    sample.x = embed(decay * centre + (finite ? sigma : 1) * normals.head(d));
  }
  sample.target = decay / (sigma * sigma) * clean;
  if (problem.loss.kind != LossKind::kDenoising) {
    const auto teacher =
        output(parameters_of<Exact>(data.basis, data.means), d, data.weights, false, sample);
    std::copy(teacher.begin(), teacher.end(), sample.target.data());
  }
  return sample;
}

}  // namespace

std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key) {
  for (std::uint64_t round = 0; round < 10; ++round) {
    const std::uint64_t first = counter[0] * std::uint64_t{0xD2511F53};
    const std::uint64_t second = counter[2] * std::uint64_t{0xCD9E8D57};
    counter = {
        static_cast<std::uint32_t>(second >> 32 ^ counter[1] ^ (key + round * 0x9E3779B9)),
        static_cast<std::uint32_t>(second),
        static_cast<std::uint32_t>(first >> 32 ^ counter[3] ^ ((key >> 32) + round * 0xBB67AE85)),
        static_cast<std::uint32_t>(first)};
  }
  return counter;
}

std::vector<Sample> draw(const Problem& problem, std::uint64_t seed, std::uint64_t first,
                         std::uint64_t count) {
  std::vector<Sample> samples;
  for (std::uint64_t i = 0; i < count; ++i) samples.push_back(draw_one(problem, seed, first + i));
  return samples;
}

Exact loss(const Problem& problem, const std::vector<Sample>& samples) {
  const Model& model = problem.model;
  return mean_loss(model, parameters_of<Exact>(model.basis, model.means), samples,
                   [](Exact /*residual*/) {});
}

Derivatives by_finite_differences(const Problem& problem, const std::vector<Sample>& samples) {
  const Model& model = problem.model;
  const auto loss = [&](Index i, Exact step_i, Index j, Exact step_j) {
    std::vector<Exact> p = parameters_of<Exact>(model.basis, model.means);
    p[i] += step_i;
    p[j] += step_j;
    return mean_loss(model, p, samples, [](Exact /*residual*/) {});
  };
  Derivatives result = sized_for(model);
  result.loss = static_cast<double>(loss(0, 0, 0, 0));
  constexpr Exact kStep = 1e-5L;
  for (Index i = 0; i < result.gradient.size(); ++i) {
    result.gradient(i) =
        static_cast<double>((loss(i, kStep, i, 0) - loss(i, -kStep, i, 0)) / (2 * kStep));
    for (Index j = 0; j <= i; ++j) {
      const Exact twist = loss(i, kStep, j, kStep) - loss(i, kStep, j, -kStep) -
                          loss(i, -kStep, j, kStep) + loss(i, -kStep, j, -kStep);
      result.hessian(i, j) = result.hessian(j, i) =
          static_cast<double>(twist / (4 * kStep * kStep));
    }
  }
  return result;
}

Derivatives by_dual_numbers(const Problem& problem, const std::vector<Sample>& samples) {
  const Model& model = problem.model;
  Derivatives result = sized_for(model);
  for (Index i = 0; i < result.gradient.size(); ++i) {
    for (Index j = 0; j <= i; ++j) {
      std::vector<Dual> p = parameters_of<Dual>(model.basis, model.means);
      p[i].a = p[j].b = 1;
      Exact squared = 0;
      const Dual loss = mean_loss(model, p, samples, [&](const Dual& y) { squared += y.a * y.b; });
      result.loss = static_cast<double>(loss.v);
      result.gradient(i) = static_cast<double>(loss.a);
      result.hessian(i, j) = result.hessian(j, i) = static_cast<double>(loss.ab);
      result.squared(i, j) = result.squared(j, i) = static_cast<double>(squared / samples.size());
    }
  }
  return result;
}

}  // namespace warmstart::test::reference
