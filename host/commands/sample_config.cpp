#include "host/commands/sample_config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/commands/problem_config.hpp"
#include "host/io/png.hpp"
#include "host/run/finished_run.hpp"

namespace warmstart {

SampleOptions read_sample_options(Section& table, SampleOptions defaults, Index dim) {
  SampleOptions options = defaults;
  Reverse& reverse = options.reverse;
  options.count = table.size("count", defaults.count);
  table.ensure("t", toml::array{reverse.t_low, reverse.t_high});
  std::tie(reverse.t_low, reverse.t_high) = read_times(table);
  reverse.steps = table.size("steps", reverse.steps);
  reverse.denoise = table.flag("denoise", reverse.denoise);
  validate_reverse(reverse);
  require_memory(8 * static_cast<double>(options.count) * static_cast<double>(dim),
                 "lower sample.count");
  if (table.has("image")) {
    const toml::node_view sides(table.find("image"));
    options.height = sides[0].value_or(0);
    options.width = sides[1].value_or(0);
    if (options.height < 1 || options.height * options.width != dim || sides[2]) {
      throw table.wrong("image", fmt::format("[height, width] with a product of dim = {}", dim));
    }
  }
  return options;
}

void add_picture(RunFolder& folder, const std::string& name, const MatrixView& samples,
                 Index columns, const SampleOptions& options) {
  if (options.height == 0) return;
  constexpr Index kGap = 2;
  const Index across = columns * (options.width + kGap) + kGap;
  const Index down = (samples.rows() + columns - 1) / columns * (options.height + kGap) + kGap;
  std::vector<std::uint8_t> pixels(across * down, 128);
  for (Index i = 0; i < samples.rows(); ++i) {
    const Index top = kGap + i / columns * (options.height + kGap);
    const Index left = kGap + i % columns * (options.width + kGap);
    for (Index j = 0; j < samples.cols(); ++j) {
      pixels[(top + j / options.width) * across + left + j % options.width] =
          static_cast<std::uint8_t>(std::lround(255 * std::clamp(samples(i, j), 0.0, 1.0)));
    }
  }
  folder.add(name, [&](std::ostream& out) { io::write_png(out, pixels, across); });
}

void warn_if_started_early(const Model& model, const Reverse& reverse,
                           std::vector<std::string>& warnings) {
  const Matrix gram = inner(model.basis, model.basis);
  const double longest =
      std::sqrt(times(model.means, gram).cwiseProduct(model.means).rowwise().sum().maxCoeff());
  if (longest * std::exp(-reverse.t_high) <= 0.05) return;
  merge_warnings(
      warnings,
      {fmt::format(
          "the reverse process starts at t = {:g}, before the model's means have decayed, so "
          "the modes get the wrong shares; raise the upper end of sample.t to {:.0f}",
          reverse.t_high, std::ceil(std::log(longest / 0.01)))});
}

}  // namespace warmstart
