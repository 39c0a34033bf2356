#include "host/commands/finetune/result.hpp"

namespace warmstart {
namespace {

struct DrawWriter {
  /// An exact figure has no `_stderr`.
  void put(Json& run, const std::string& name, const finetune::Score& score, bool sampled) const {
    run[name] = to_json(for_curve && score.over_noise ? score.over_noise : score.value);
    if (sampled) run[name + "_stderr"] = to_json(score.error);
    if (score.value && score.tail) run[name + "_tail"] = *score.tail;
  }

  void put_label_scores(Json& run, const finetune::Scores& scores) const {
    if (!experiment.held_out.labels) return;
    put(run, "test_error", scores.test_error, true);
    put(run, "accuracy", scores.accuracy, true);
  }

  [[nodiscard]] Json of(const finetune::Predictor& predictor) const {
    Json run;
    put(run, "risk", predictor.risk, experiment.task.samples_risk());
    run["loss"] = predictor.loss;
    put_label_scores(run, predictor);
    if (!for_curve) run["predictor"] = flatten(predictor.beta);
    return run;
  }

  [[nodiscard]] Json bounds_of(const finetune::LinearResult& draw) const {
    const auto bound = [&](const Json& value) { return draw.bounds_apply ? value : Json(); };
    if (const auto& bounds = draw.depth_bounds) {
      return {{"applies", draw.bounds_apply},
              {"epsilon", bounds->epsilon},
              {"printed", bound(bounds->printed)},
              {"corrected", bound(bounds->corrected)},
              {"depth_one", bound(bounds->depth_one)},
              {"depth_one_mean", bound(bounds->depth_one_mean)}};
    }
    const auto& bounds = draw.rank_bounds;
    if (!bounds) return nullptr;
    return {{"applies", draw.bounds_apply},
            {"covariance_error", bounds->error},
            {"simple", bound(bounds->simple)},
            {"best", bound(to_json(bounds->best))},
            {"best_rank", bound(bounds->best ? Json(bounds->best_rank) : Json())},
            {"g", bounds->g},
            {"best_with_g", bound(to_json(bounds->best_with_g))},
            {"by_rank", for_curve ? Json() : Json(flatten(bounds->by_rank))},
            {"by_rank_with_g", for_curve ? Json() : Json(flatten(bounds->by_rank_with_g))}};
  }

  [[nodiscard]] Json scores_of(const finetune::ReluRun& network) const {
    Json run;
    put(run, "risk", network.risk, true);
    put(run, "squared_risk", network.squared_risk, true);
    put_label_scores(run, network);
    return run;
  }

  [[nodiscard]] Json of(const finetune::ReluRun& trained) const {
    Json run = scores_of(trained);
    run.update({{"loss", trained.loss},
                {"residual", trained.residual},
                {"start_residual", trained.start},
                {"steps", experiment.descent.steps},
                {"step_size", trained.step_size}});
    return run;
  }

  const finetune::Experiment& experiment;
  bool for_curve;
};

}  // namespace

WrittenDraw written(const finetune::Experiment& experiment, const finetune::LinearResult& draw,
                    bool for_curve) {
  const DrawWriter writer{experiment, for_curve};
  Json json = {{"count", draw.count}, {"samples", draw.samples}, {"rank", draw.rank}};
  json["simulated"] = draw.simulated ? writer.of(*draw.simulated) : Json();
  if (draw.simulated) {
    json["simulated"].update({{"steps", experiment.descent.steps},
                              {"step_size", draw.simulated->step_size},
                              {"converged", draw.simulated->converged},
                              {"gap", draw.simulated->gap}});
  }
  json["theory"] = writer.of(draw.theory);
  if (draw.scale) json["theory"]["scale"] = *draw.scale;
  if (draw.pretrain) {
    json["pretrain"] = {{"steps", experiment.pretrain.steps},
                        {"step_size", draw.pretrain->step_size},
                        {"error", draw.pretrain->error}};
  }
  json["untuned"] = writer.of(draw.untuned);
  json["ridge"] = writer.of(draw.ridge);
  json["ridge"]["penalty"] = draw.ridge_penalty;
  json["scratch"] = writer.of(draw.scratch);
  writer.put(json["scratch"], "gain", draw.gain, experiment.task.samples_risk());
  for (const auto& [depth, limit] : draw.limits)
    json["limits"][fmt::format("{:.0f}", depth)] = limit ? writer.of(*limit) : Json();
  json["bounds"] = writer.bounds_of(draw);
  return {json, "step,loss,risk,distance\n" + draw.history};
}

WrittenDraw written(const finetune::Experiment& experiment, finetune::ReluResult& draw,
                    bool for_curve) {
  const DrawWriter writer{experiment, for_curve};
  const finetune::ReluTheory& theory = draw.theory;
  Json json = {{"count", draw.count},
               {"samples", draw.samples},
               {"simulated", writer.of(draw.simulated)},
               {"untuned", writer.scores_of(draw.untuned)},
               {"theory",
                {{"residual", theory.residual},
                 {"residual_bound", theory.residual_bound},
                 {"unfittable", theory.unfittable},
                 {"complexity", theory.complexity},
                 {"risk_bound", to_json(draw.simulated.risk_bound)},
                 {"teacher_bound", to_json(theory.teacher_bound)},
                 {"sharp_teacher_bound", to_json(theory.sharp_teacher_bound)},
                 {"scratch_teacher_bound", to_json(theory.scratch_teacher_bound)}}},
               {"scratch", draw.scratch ? writer.of(*draw.scratch) : Json()},
               {"kernel",
                {{"smallest", draw.kernel.smallest},
                 {"largest", draw.kernel.largest},
                 {"rank", draw.kernel.rank},
                 {"start_gap", draw.kernel.start_gap},
                 {"end_gap", draw.kernel.end_gap}}},
               {"movement",
                {{"total", draw.movement.total},
                 {"total_bound", theory.complexity},
                 {"largest", draw.movement.largest},
                 {"largest_bound", to_json(theory.move_bound)}}},
               {"pretrain", nullptr},
               {"precision", draw.used_double ? "double" : "mixed"}};
  if (draw.scratch) {
    json["scratch"]["risk_bound"] = to_json(draw.scratch->risk_bound);
    writer.put(json["scratch"], "gain", draw.scratch->gain, true);
  }
  if (draw.count == 0) json["theory"] = json["kernel"] = json["movement"] = nullptr;
  if (draw.pretrain) {
    json["pretrain"] = {{"count", experiment.pretraining.count},
                        {"steps", experiment.pretrain.steps},
                        {"step_size", draw.pretrain->step_size},
                        {"start_residual", draw.pretrain->start},
                        {"residual", draw.pretrain->residual}};
  }
  WrittenDraw out{json,
                  "step,loss,residual,predicted,bound,kernel_gap,movement,run\n" + draw.history};
  if (for_curve || !draw.arrays) return out;
  finetune::ReluArrays& arrays = *draw.arrays;
  out.vectors = {{"outputs.npy", arrays.outputs}, {"signs.npy", arrays.neurons.signs}};
  out.matrices["weights.npy"] = std::move(arrays.neurons.weights);
  out.matrices["ntk.npy"] = std::move(arrays.ntk);
  out.matrices["ntk_final.npy"] = std::move(arrays.ntk_final);
  return out;
}

}  // namespace warmstart
