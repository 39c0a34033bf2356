#include "host/commands/problem_config.hpp"

#include "host/commands/saved_model.hpp"
#include "host/models/score/integrand.hpp"
#include "host/models/score/times.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

std::uint64_t read_samples(Section& table, std::uint64_t otherwise) {
  if ((otherwise == kAutoSamples || table.has("samples")) && table.is_auto("samples"))
    return otherwise;
  const double count =
      as_number(table.ensure("samples", static_cast<std::int64_t>(otherwise))).value_or(0);
  if (!(count >= 1 && count < 0x1p64) || count != std::floor(count))
    throw table.wrong("samples", R"(a whole number from 1 to 1e18, such as 1e7, or "auto")");
  return table.whole("samples", otherwise);
}

}  // namespace

std::optional<bool> flag_or_auto(Section& table, std::string_view key) {
  if (table.is_auto(key)) return std::nullopt;
  if (!table.find(key)->is_boolean()) throw table.wrong(key, R"("auto", true or false)");
  return table.flag(key, false);
}

Keys model_tables(const Keys& more_estimate_keys) {
  using key::called;
  const Keys estimate{called("method", "method"),
                      called("precision", "precision"),
                      called("sampler", "sampler"),
                      called("control", "control variate"),
                      called("importance", "importance sampling"),
                      called(key::whole("samples"), "samples N"),
                      called(key::whole("seed"), "seed of the samples")};
  return {key::table("model", model_keys()),
          key::table("loss",
                     {called("kind", "kind of loss"), called("t", "time t"),
                      called("weighting", "weighting"), called("sigma_data", "σ of the data"),
                      called("times", "law of the times"), called("log_mean", "mean of ln(σ/a)"),
                      called("log_deviation", "deviation of ln(σ/a)")}),
          key::table("estimate", estimate + more_estimate_keys)};
}

Keys point_tables() {
  return Keys{key::table("data", data_keys())} + model_tables({"terms", "closed_form"});
}

Loss read_loss(Section& root, Config& config, bool finite_data) {
  Section table = root.child("loss");
  Loss loss{finite_data ? LossKind::kDenoising : LossKind::kScore};
  if (!config.began_in_format_1) {  // a key of one weighting or law chooses it
    if (table.has("sigma_data")) table.ensure("weighting", name_of(Weighting::kEdm));
    if (table.has("log_mean") || table.has("log_deviation"))
      table.ensure("times", name_of(Times::kLogNormal));
  }
  if (table.has("kind")) loss.kind = table.choice("kind", loss.kind);
  loss.weighting = table.choice("weighting", loss.weighting);
  if (loss.weighting == Weighting::kEdm || table.has("sigma_data"))
    loss.sigma_data = table.number("sigma_data", loss.sigma_data);
  if (const toml::array* list = table.has("times") ? table.find("times")->as_array() : nullptr) {
    loss.times = Times::kListed;
    const std::vector<double> times =
        list->empty() ? std::vector<double>() : table.numbers("times");
    loss.listed = Vector::Map(times.data(), std::ssize(times));
    if (table.has("t")) warn(config.warnings, "loss.t has no effect beside a list of loss.times");
    table.erase("t");
  } else {
    loss.times = table.choice("times", loss.times);
    table.ensure("t", loss.t_low);
    std::tie(loss.t_low, loss.t_high) = read_times(table);
  }
  for (const auto& [key, value] :
       {std::pair{"log_mean", &loss.log_mean}, {"log_deviation", &loss.log_deviation}}) {
    if (loss.times == Times::kLogNormal || table.has(key)) *value = table.number(key, *value);
    if (loss.times != Times::kLogNormal && table.has(key))
      warn(config.warnings, R"(loss.{} has no effect without loss.times = "log-normal")", key);
  }
  if (loss.weighting != Weighting::kEdm && table.has("sigma_data"))
    warn(config.warnings, R"(loss.sigma_data has no effect without loss.weighting = "edm")");
  validate_times(loss);
  std::tie(loss.t_low, loss.t_high) = time_range(loss);
  return loss;
}

void keep_resumed_loss(const Config& config, const Data& data, Loss& loss) {
  if (config.began_in_format_1 && restated_for_score(data, loss)) loss.kind = LossKind::kTeacher;
}

EstimateOptions read_estimate(Section& root, std::uint64_t samples) {
  Section table = root.child("estimate");
  EstimateOptions options;
  options.method = table.choice("method", options.method);
  options.precision = table.choice("precision", options.precision);
  options.sampler = table.choice("sampler", options.sampler);
  if (options.sampler == Sampler::kSobol) samples = std::min(samples, kMostSobolSamples);
  options.samples = read_samples(table, samples);
  options.seed = table.whole("seed", options.seed);
  options.control = flag_or_auto(table, "control");
  options.importance = flag_or_auto(table, "importance");
  options.closed_form = false;
  return options;
}

PointExperiment read_point(Section& root, Config& config, std::uint64_t samples, int threads,
                           const Stopping& stop) {
  const kernels::SerialBlas serial;
  load_saved_model(config);
  PointExperiment experiment{
      {}, read_estimate(root, keys_of(root).usual_samples(samples, false, stop.any()))};
  experiment.estimate.stop = stop;
  Problem& problem = experiment.problem;
  Dimensions dimensions;
  const DataRecipe data(root.child("data"), config, dimensions);
  const auto model = read_model(root, config, dimensions, &data);
  problem.loss = read_loss(root, config, data.finite());
  validate_settings(problem.loss, data.law, data.points != nullptr, experiment.estimate);
  model->check_estimate(model->checked_size(dimensions, &data), experiment.estimate, threads);
  experiment.center = model->center;
  problem.data = centred(data.make(dimensions), model->center);
  keep_resumed_loss(config, problem.data, problem.loss);
  root.child("loss").erase("kind");
  root.child("loss").ensure("kind", name_of(problem.loss.kind));
  problem.model = model->make(dimensions, problem.data, 0, config.warnings);
  return experiment;
}

Json run_json(const RunFacts& run, const EstimateOptions& estimate) {
  const bool exact = run.method == Method::kExact;
  Json json = result_header();
  json.update(
      {{"backend", run.backend},
       {"device", run.device},
       {"method", name_of(run.method)},
       {"precision", name_of(run.precision)},
       {"sampler", exact ? Json() : Json(name_of(sampler_for(estimate.sampler, run.samples)))},
       {"seed", estimate.seed},
       {"samples", exact ? 0 : run.samples}});
  if (!exact && (run.controlled || estimate.control == true)) json["controlled"] = true;
  if (run.importance) json["importance"] = true;
  return json;
}

Json run_json(const HessianResult& result, const EstimateOptions& estimate) {
  return run_json({result.backend, result.device, result.method, result.precision, result.samples,
                   result.control.has_value(), result.importance},
                  estimate);
}

}  // namespace warmstart
