#include "host/commands/train/config.hpp"

#include "host/bad_input.hpp"
#include "host/commands/saved_model.hpp"
#include "host/commands/spectrum.hpp"
#include "host/config/matrix_config.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

/// [source] or [target].
struct Side {
  Side(Section table, Config& config, Dimensions& dimensions, const DataRecipe* source)
      : recipe(table, config, dimensions, source), center(table.flag("center", false)) {
    if (center && !recipe.points) throw table.wrong("center", "false unless there are points");
    if (!table.has("held_out")) return;
    if (!recipe.points) {
      throw bad_input("{} goes with points; a mixture is its own held-out set",
                      table.path("held_out"));
    }
    held_out = read_held_out_like(table, "points", config);
    dimensions.dim.state(held_out->cols(), "the columns of " + table.path("held_out"));
  }

  DataRecipe recipe;
  bool center;
  std::shared_ptr<const Matrix> held_out;
};

std::optional<double> number_or_auto(Section& table, const char* key) {
  if (table.is_auto(key)) return std::nullopt;
  if (const std::optional<double> value = as_number(*table.find(key))) return value;
  throw table.wrong(key, "a number or \"auto\"");
}

Optimizer read_optimizer(Section& table, Config& config) {
  Optimizer optimizer;
  if (!config.began_in_format_1) {  // a key of one optimiser chooses it
    if (table.has("momentum")) optimizer.kind = OptimizerKind::kMomentum;
    if (table.has("betas")) optimizer.kind = OptimizerKind::kAdam;
  }
  optimizer.kind = table.choice("optimizer", optimizer.kind);
  const auto wanted = [&](const char* key, OptimizerKind kind) {
    if (table.has(key) && optimizer.kind != kind) {
      warn(config.warnings, R"({} has no effect without {} = "{}")", table.path(key),
           table.path("optimizer"), name_of(kind));
    }
    return table.has(key) || optimizer.kind == kind;
  };
  if (wanted("momentum", OptimizerKind::kMomentum))
    optimizer.momentum = table.number("momentum", optimizer.momentum);
  if (wanted("betas", OptimizerKind::kAdam)) {
    table.ensure("betas", toml::array{optimizer.betas[0], optimizer.betas[1]});
    const std::vector<double> betas = table.numbers("betas");
    if (betas.size() != 2) throw table.wrong("betas", "two numbers, such as [0.9, 0.999]");
    optimizer.betas = {betas[0], betas[1]};
  }
  optimizer.weight_decay = table.nonnegative("weight_decay", 0);
  return optimizer;
}

class TrainReader {
 public:
  TrainReader(Config& config, int threads)
      : config_(config), threads_(threads), root_(config.root, "", train_keys()) {}

  TrainExperiment read() {
    load_saved_model(config_, true);
    const FamilyKeys& keys = *(experiment_.keys = &keys_of(root_));
    // A model that knows its times goes on at them.
    if (const toml::node* t = config_.root.at_path("model.t").node();
        t != nullptr && find_key(keys.model_keys(), "t") != nullptr &&
        !config_.root["loss"]["times"].is_array())
      root_.child("loss").ensure("t", *t);
    experiment_.estimate = read_estimate(root_, keys.usual_samples(kSamplesPerStep, true, false));
    experiment_.estimate.spectrum = read_spectrum(root_);
    experiment_.watcher = config_.watcher;
    const bool pretrain = root_.has("pretrain");
    const bool fewshot = root_.has("fewshot") || root_.has("target");
    if (!pretrain && !fewshot) {
      throw bad_input("nothing to train; give [source] and [pretrain], or [target], or all three");
    }
    if (pretrain || root_.has("source")) {
      source_.emplace(root_.child("source"), config_, dimensions_, nullptr);
    }
    if (fewshot) {
      target_.emplace(root_.child("target"), config_, dimensions_,
                      source_ ? &source_->recipe : nullptr);
    }
    const Side& first = source_ ? *source_ : *target_;
    const auto recipe = read_model(root_, config_, dimensions_, &first.recipe);
    const ModelRecipe& model = *recipe;

    if (pretrain) experiment_.pretrain = read_phase("pretrain", *source_, model);
    if (fewshot) experiment_.fewshot = read_phase("fewshot", *target_, model);
    if (source_ && !pretrain) model.checked_size(dimensions_, &source_->recipe);
    if (root_.has("starts")) read_starts();
    if (root_.has("sample") && model.can_generate(config_)) read_sample();

    if (source_ && target_ && target_->center) {
      throw bad_input("both phases must share one origin; set source.center and not target.center");
    }
    if (first.center && model.center.size() > 0) {
      throw bad_input("{}.center would move the origin that model.center gives; remove one",
                      first.recipe.name);
    }
    if (source_ && target_ && model.center.size() > 0)
      target_->recipe.refuse_second_centre("model.center");
    if (source_ && target_ && source_->center && !source_->recipe.centred_on_reading)
      target_->recipe.refuse_second_centre("source.center");
    experiment_.offset = model.center;
    if (first.center) experiment_.offset = first.recipe.points->colwise().mean();
    if (pretrain) make_data(*source_, model, *experiment_.pretrain);
    if (fewshot) make_data(*target_, model, *experiment_.fewshot);
    if (source_ && !pretrain && !source_->recipe.points) experiment_.source = made(*source_);
    const bool redraws = experiment_.starts && experiment_.starts->data && first.recipe.count > 0;
    experiment_.model = [model = recipe, redraws, recipe = first.recipe, dimensions = dimensions_,
                         data = made(first)](Index start, std::uint64_t draw,
                                             std::vector<std::string>& warnings) {
      if (redraws) return model->make(dimensions, recipe.make(dimensions, start), draw, warnings);
      return model->make(dimensions, data, draw, warnings);
    };
    return std::move(experiment_);
  }

 private:
  Phase read_phase(const char* name, const Side& side, const ModelRecipe& model) {
    Section table = root_.child(name);
    const DataRecipe& data = side.recipe;
    Phase phase{data.name, {}, read_loss(root_, config_, data.finite()), {}, {}};
    Descent& descent = phase.descent;
    Section estimate_table = root_.child("estimate");
    warn_of_other_families(*experiment_.keys, table, &FamilyKeys::phase_keys, config_);
    warn_of_other_families(*experiment_.keys, estimate_table, &FamilyKeys::training_estimate_keys,
                           config_);
    descent.steps = static_cast<std::int64_t>(table.whole("steps", descent.steps));
    descent.step_size = number_or_auto(table, "step_size");
    descent.tolerance = number_or_auto(table, "tolerance");
    descent.eigenvalues_every = static_cast<std::int64_t>(table.whole("eigenvalues_every", 0));
    descent.optimizer = read_optimizer(table, config_);
    descent.keep_every = static_cast<std::int64_t>(table.whole("keep_every", 0));
    descent.early_stopping = table.has("early_stopping") && table.flag("early_stopping", false);
    if (table.has("target_error")) descent.target_error = table.number("target_error", 0);

    const EstimateOptions& estimate = experiment_.estimate;
    with_data_called(data.name, [&] {
      validate_settings(phase.loss, data.law, data.points != nullptr, estimate);
      phase.prepare = model.read_phase({table, estimate_table, table.name() == "pretrain",
                                        dimensions_, data, estimate, threads_, descent});
    });
    return phase;
  }

  void read_starts() {
    Section table = root_.child("starts");
    const bool both = experiment_.pretrain && experiment_.fewshot;
    const Starts starts{table.size("count", 8), table.whole("underfit_steps", both ? 10 : 0),
                        table.whole("overfit_count", both ? 5 : 0), table.flag("data", false)};
    if (starts.count > 1'000'000) throw table.wrong("count", "at most 1e6");
    if (starts.data && !(experiment_.pretrain && source_->recipe.count > 0) &&
        !(target_ && target_->recipe.count > 0)) {
      throw bad_input(
          "starts.data redraws a finite sample of a mixture, and there is none; set target.count "
          "or source.count, or remove it");
    }
    if (!both && (starts.underfit_steps > 0 || starts.overfit_count > 0)) {
      throw bad_input(
          "starts.underfit_steps and starts.overfit_count need both phases; remove them");
    }
    if (both) {
      const DataRecipe& source = source_->recipe;
      const Index most =
          source.points ? source.points->rows() : (source.count > 0 ? source.count : 1'000'000);
      if (starts.overfit_count > static_cast<std::uint64_t>(most)) {
        throw table.wrong("overfit_count", fmt::format("at most {}", most));
      }
      if (starts.underfit_steps > 1'000'000'000) throw table.wrong("underfit_steps", "at most 1e9");
    }
    experiment_.starts = starts;
  }

  /// Given starts are taken to be 8 after the loss's first time.
  void read_sample() {
    Section table = root_.child("sample");
    const double latest = read_loss(root_, config_, false).t_low + Reverse().t_high;
    experiment_.sample = read_sample_options(
        table, config_, {.count = 64, .reverse = {.t_high = latest}, .denoise = true},
        dimensions_.dim.known());
  }

  /// A mixture is never moved, so it may follow a source of centred points.
  [[nodiscard]] Data made(const Side& side) const {
    Data data = side.recipe.make(dimensions_);
    if (!side.recipe.points && source_ && source_->center) return data;
    return centred(std::move(data), experiment_.offset);
  }

  void make_data(const Side& side, const ModelRecipe& model, Phase& phase) const {
    phase.data = made(side);
    keep_resumed_loss(config_, phase.data, phase.loss);
    with_data_called(phase.table,
                     [&] { model.check_data(phase.data, phase.loss, experiment_.estimate); });
    if (side.recipe.count > 0 && experiment_.starts && experiment_.starts->data)
      phase.redraw = [recipe = side.recipe, dimensions = dimensions_](Index start) {
        return recipe.make(dimensions, start);
      };
    if (side.held_out) {
      Data held_out;
      held_out.points = *side.held_out;
      phase.descent.held_out = centred(std::move(held_out), experiment_.offset);
    }
    check_early_stopping(phase.descent, phase.data,
                         phase.table == "source" ? "pretrain" : "fewshot");
  }

  Config& config_;
  int threads_;
  Section root_;
  Dimensions dimensions_;
  std::optional<Side> source_, target_;
  TrainExperiment experiment_;
};

}  // namespace

Keys train_keys() {
  using key::table;
  using key::whole;
  const Keys data = data_keys() + Keys{key::matrix("held_out"), "center"};
  const Keys phase =
      Keys{whole("steps"), "step_size",         "tolerance",     whole("eigenvalues_every"),
           "optimizer",    "momentum",          "betas",         "weight_decay",
           "target_error", whole("keep_every"), "early_stopping"} +
      keys_of_all(&FamilyKeys::phase_keys);
  return Keys{table("source", data), table("target", data)} +
         model_tables(keys_of_all(&FamilyKeys::training_estimate_keys)) +
         Keys{key::called(table("pretrain", phase), "pretraining"),
              key::called(table("fewshot", phase), "few-shot"),
              table("starts", {key::called(whole("count"), "number of starts"),
                               whole("underfit_steps"), whole("overfit_count"), "data"}),
              spectrum_table(), table("sample", sample_table_keys())};
}

TrainExperiment load_train_experiment(Config& config, int threads) {
  return TrainReader(config, threads).read();
}

}  // namespace warmstart
