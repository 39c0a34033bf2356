#include "host/commands/train/phases.hpp"

#include <fmt/format.h>

#include <set>

#include "host/models/saved.hpp"
#include "host/models/score/data.hpp"
#include "host/run/watcher.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/session.hpp"
#include "host/training/optimizer.hpp"
#include "host/warn.hpp"

namespace warmstart {

void keep(Archive& archive, TrainRun& run) {
  archive("start", run.start);
  archive("model", run.model);
  archive("phase", run.phase);
  archive("result", run.result);
  archive("generated", run.generated);
}

namespace {

Phase underfit(Phase phase, std::uint64_t steps) {
  phase.descent.steps = static_cast<std::int64_t>(steps);
  return phase;
}

/// The same phase on the first few points of its data.
Phase overfit(Phase phase, Index count, std::uint64_t seed) {
  Data& data = phase.data;
  if (data.points.size() > 0) {
    data.points.conservativeResize(count, Eigen::NoChange);
  } else if (data.latents.size() > 0) {
    data.latents.conservativeResize(count, Eigen::NoChange);
  } else {
    data.latents = draw_latents(data, count, seed);
  }
  // The score loss has the truth as its target on any points, so it could not overfit.
  if (data.law == Law::kForward) phase.loss.kind = LossKind::kDenoising;
  return phase;
}

/// With the data of that start.
std::optional<Phase> of_start(std::optional<Phase> phase, Index start) {
  if (phase && phase->redraw) phase->data = phase->redraw(start);
  return phase;
}

/// The files have the matrices of the first start alone.
void drop_matrices(TrainResult& result) {
  result.model = {};
  result.low_rank = {};
  for (HistoryRow& row : result.history) row.lowest.vectors = row.highest.vectors = Matrix();
}

/// The largest eigenvalue at which this row's step is stable. Not finite if there is none.
double stable_below(const Descent& descent, const HistoryRow& row) {
  if (descent.means_rate != 1) return NAN;  // the eigenvalues are not those that the steps meet
  return stability_limit(descent.optimizer) /
             row.step_size.value_or(descent.step_size.value_or(NAN)) -
         descent.optimizer.weight_decay;
}

class Runner {
 public:
  Runner(const TrainExperiment& experiment, const RunOptions& run,
         std::vector<std::string>& warnings)
      : experiment_(experiment),
        run_(run),
        warnings_(warnings),
        workers_(workers_for(experiment.estimate, run)),
        resumable_(checkpoints_of(run), "training", [this](Archive& archive) {
          archive("runs", runs);
          archive("latest", latest_);
          if (archive.reading()) hashed_starts_ = false;
          archive.if_present("hashed_starts", hashed_starts_);
        }) {}

  /// Returns false after a failure.
  bool run_start(Index start) {
    const Model model = experiment_.model(start, experiment_.draw_of(start), warnings_);
    const std::optional<Phase> pretrain = of_start(experiment_.pretrain, start);
    fewshot_ = of_start(experiment_.fewshot, start);
    if (!both_phases(start, "good", pretrain ? &*pretrain : nullptr, model)) return false;

    const Starts starts = experiment_.starts.value_or(Starts());
    if (starts.underfit_steps > 0) {
      const Phase brief = underfit(*pretrain, starts.underfit_steps);
      if (!both_phases(start, "underfit", &brief, model)) return false;
    }
    if (starts.overfit_count == 0) return true;
    const Phase narrow = overfit(*pretrain, static_cast<Index>(starts.overfit_count),
                                 seed_of_start(experiment_.estimate.seed, start));
    return both_phases(start, "overfit", &narrow, model);
  }

  std::vector<TrainRun> runs;

 private:
  static double planned_steps(const Phase& phase) {
    return 1 + static_cast<double>(phase.descent.steps);
  }

  [[nodiscard]] double planned_steps() const {
    const Starts starts = experiment_.starts.value_or(Starts());
    const double pretrain = experiment_.pretrain ? planned_steps(*experiment_.pretrain) : 0;
    const double fewshot = experiment_.fewshot ? planned_steps(*experiment_.fewshot) : 0;
    double steps = (starts.overfit_count > 0 ? 2 : 1) * (pretrain + fewshot);
    if (starts.underfit_steps > 0)
      steps += 1 + static_cast<double>(starts.underfit_steps) + fewshot;
    return steps * static_cast<double>(starts.count);
  }

  bool both_phases(Index start, const char* label, const Phase* pretrain, Model model) {
    if (pretrain != nullptr && !descend({start, label, "pretrain", {}, {}}, *pretrain, model))
      return false;
    return !fewshot_ || descend({start, label, "fewshot", {}, {}}, *fewshot_, model);
  }

  /// Shows a step to the watcher, and returns whether the phase ends there.
  bool show(const TrainRun& entry, const HistoryRow& row, const Model& model) {
    Watcher& watcher = *experiment_.watcher;
    Json state = history_json(entry, row, experiment_.phase(entry.phase).descent);
    state["settings"] = watcher.settings;
    const Watcher::Answer answer = watcher.see(state, model, experiment_.offset);
    watcher.abandoned = answer == Watcher::Answer::kAbandon;
    if (Checkpoints* checkpoints = checkpoints_of(run_);
        watcher.abandoned && checkpoints != nullptr)
      checkpoints->freeze();
    return answer != Watcher::Answer::kGoOn;
  }

  void tell(const TrainRun& done, const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      if (!told_.emplace(done.phase, warning).second) continue;
      const std::string model_name = done.model == "good" ? "" : done.model + " ";
      warn(warnings_, "in {}{}, {}", model_name, done.phase, warning);
    }
  }

  /// Moves `model` on, and returns whether it stayed sound.
  bool descend(TrainRun entry, const Phase& phase, Model& model) {
    if (phase.prepare) phase.prepare(model);
    const Family& family = experiment_.keys->family();
    EstimateOptions estimate = experiment_.estimate;
    estimate.seed = seed_of_start(estimate.seed, entry.start);
    Descent descent = phase.descent;
    descent.predict_rate = entry.start == 0;
    if (entry.start > 0 || entry.model != "good") descent.keep_every = 0;
    if (experiment_.watcher != nullptr)
      descent.callback = [&](const HistoryRow& row, const Model& now) {
        return show(entry, row, now);
      };
    RunOptions run = run_;
    if (run_.progress) {
      // The share is of the whole job, in which every descent counts as taking all its steps.
      const std::string stage =
          "training: " + (experiment_.starts
                              ? fmt::format("start {} of {}, {}, {}", entry.start + 1,
                                            experiment_.starts->count, entry.model, entry.phase)
                              : entry.phase);
      run.progress = [&, stage, before = steps_behind_](const std::string& name, double share) {
        if (name != "training") return run_.progress(name, share);
        run_.progress(stage, (before + share * planned_steps(phase)) / planned_steps());
      };
    }
    steps_behind_ += planned_steps(phase);
    if (next_ == runs.size()) {  // else a checkpoint has it
      // An earlier release gave this start another model, so its saved steps lead elsewhere.
      if (!std::exchange(hashed_starts_, true) && experiment_.draw_of(entry.start) != 0)
        checkpoints_of(run_)->restore({});
      with_data_called(phase.table, [&] {
        entry.result =
            family.train(workers_, {phase.data, model, phase.loss}, descent, estimate, run);
      });
      // Pretraining learns the subspaces in any order, and the next phase names them by number.
      if (entry.phase == "pretrain" && fewshot_ && !fewshot_->descent.frozen_subspaces.empty())
        experiment_.keys->order_as(phase.data, entry.result);
      latest_ = entry.result.model;
      if (entry.start > 0 && entry.result.stop != Stop::kDiverged) drop_matrices(entry.result);
      runs.push_back(std::move(entry));
    }
    model = latest_;
    TrainRun& done = runs[next_++];
    tell(done, done.result.warnings);
    const bool sound = done.result.stop != Stop::kDiverged && !experiment_.abandoned();
    if (done.start == 0 && sound && experiment_.sample && !done.generated) {
      // A checkpoint of format 1 has models that lack it.
      if (family.lacks_training(model))
        family.note_training(model, phase.data, phase.loss, estimate.seed);
      const Training training{phase.data, phase.descent.held_out, phase.loss,
                              phase.data.points.size() > 0 ? experiment_.offset : Vector()};
      done.generated =
          generate(family, model, training, *experiment_.sample, experiment_.estimate.seed, run);
    }
    if (done.generated) tell(done, done.generated->warnings);
    return sound;
  }

  const TrainExperiment& experiment_;
  const RunOptions& run_;
  std::vector<std::string>& warnings_;
  Workers workers_;
  std::optional<Phase> fewshot_;                        // of the start under way
  std::set<std::pair<std::string, std::string>> told_;  // each phase gives a warning once
  std::size_t next_ = 0;
  double steps_behind_ = 0;  // planned, of the descents that have begun
  Model latest_;             // of the last of `runs`
  bool hashed_starts_ = true;
  Resumable resumable_;
};

}  // namespace

Json history_json(const TrainRun& run, const HistoryRow& row, const Descent& descent) {
  return {{"phase", run.phase},
          {"step", row.step},
          {"loss", row.loss},
          {"loss_stderr", row.loss_error},
          {"held_out", to_json(row.held_out)},
          {"gradient_norm", row.gradient_norm},
          {"gradient_stderr", row.gradient_error},
          {"step_size", to_json(row.step_size)},
          {"subspace_error", to_json(row.subspace_error)},
          {"means_error", to_json(row.means_error)},
          {"smallest", to_json(row.smallest)},
          {"largest", to_json(row.largest)},
          {"start", run.start},
          {"model", run.model},
          {"excess", to_json(row.excess)},
          {"stable_below", finite_json(stable_below(descent, row))}};
}

std::vector<TrainRun> run_training(const TrainExperiment& experiment, const RunOptions& run,
                                   std::vector<std::string>& warnings) {
  Runner runner(experiment, run, warnings);
  const Index count = experiment.starts.value_or(Starts()).count;
  for (Index start = 0; start < count; ++start) {
    if (!runner.run_start(start)) break;
  }
  return std::move(runner.runs);
}

}  // namespace warmstart
