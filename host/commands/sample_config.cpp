#include "host/commands/sample_config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/bad_input.hpp"
#include "host/commands/problem_config.hpp"
#include "host/config/matrix_config.hpp"
#include "host/io/png.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {

namespace {

/// Also the count, which given points set.
void read_start(Section& table, Config& config, Index dim, SampleOptions& options) {
  if (!table.has("start")) {
    if (table.has("paths"))
      throw table.wrong("start", R"(points or "data", for sample.paths to begin at)");
    options.count = table.size("count", options.count);
    return;
  }
  if (!holds_matrix(table, "start")) {
    if (!table.find("start")->is_string())
      throw table.wrong("start", R"(a matrix with one point a row, or "data")");
    options.start_from_data = true;
    options.paths = table.size("paths", 1);
    options.count = table.size("count", options.count);
    if (options.count % options.paths != 0)
      throw table.wrong("count", "a multiple of sample.paths");
    return;
  }
  options.start = read_matrix(table, "start", config);
  if (options.start->cols() == 1 && options.start->rows() == dim)
    options.start =
        std::make_shared<Matrix>(options.start->transpose());  // a flat list is one point
  const Index rows = options.start->rows();
  if (options.start->cols() != dim)
    throw bad_input("sample.start has {} columns; give one point of dim = {} a row",
                    options.start->cols(), dim);
  options.paths =
      table.size("paths").value_or(std::max<Index>(table.size("count").value_or(rows) / rows, 1));
  if (real(rows) * real(options.paths) > 1e15) throw table.wrong("paths", "a smaller number");
  options.count = rows * options.paths;
  if (table.size("count").value_or(options.count) != options.count)
    throw table.wrong(
        "count",
        fmt::format("sample.paths for each of the {} rows of sample.start, or leave it out", rows));
}

}  // namespace

Keys sample_table_keys() {
  return {key::whole("count"), "t",     key::whole("steps"),
          "denoise",           "image", key::matrix("start", {}, {"data"}),
          key::whole("paths")};
}

SampleOptions read_sample_options(Section& table, Config& config, const SampleOptions& defaults,
                                  Index dim) {
  SampleOptions options = defaults;
  Reverse& reverse = options.reverse;
  read_start(table, config, dim, options);
  options.own_times = !table.is_auto("t");
  if (options.own_times) std::tie(reverse.t_low, reverse.t_high) = read_times(table);
  if (!table.is_auto("steps")) reverse.steps = table.size("steps", 0);
  if (options.denoise) table.ensure("denoise", *options.denoise);
  options.denoise = flag_or_auto(table, "denoise");
  validate_reverse(reverse);
  require_memory(
      (table.has("start") ? 24 : 8) * static_cast<double>(options.count) * static_cast<double>(dim),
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

void add_real_samples(RunFolder& folder, const Generated& generated) {
  if (generated.truth.size() > 0) folder.add_matrix(kTrueSamplesFile, generated.truth);
  if (generated.training.size() > 0) folder.add_matrix(kTrainingSamplesFile, generated.training);
}

/// Paths from one start are not independent, so each start counts as one trial. A single start has
/// no others to vary over, and then its paths are the trials.
void add_shares(Json& json, const Generated& generated, const SampleOptions& options) {
  const Index starts = generated.starts > 0 ? generated.starts : options.count / options.paths;
  if (generated.memorized) {
    json["memorized"] =
        to_json(share_interval(*generated.memorized, starts > 1 ? starts : options.count));
    json["memorized"]["chance"] = to_json(generated.chance);
  }
  if (generated.wasserstein)
    json["wasserstein"] = {{"value", *generated.wasserstein},
                           {"floor", to_json(generated.wasserstein_floor)}};
  if (generated.same_mode)
    json["same_mode"] =
        to_json(share_interval(*generated.same_mode, starts > 1 ? starts : options.count / 2));
}

}  // namespace warmstart
