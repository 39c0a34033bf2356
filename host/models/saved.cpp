#include "host/models/saved.hpp"

#include "host/models/families.hpp"
#include "host/training/history.hpp"

namespace warmstart {

void keep(Archive& archive, Model& model) {
  for (const Family* family : families()) family->keep(archive, model);
}

void keep(Archive& archive, Measured& measured) {
  archive("value", measured.value);
  archive("standard_error", measured.standard_error);
  archive("rounding", measured.rounding);
}

void keep(Archive& archive, Baseline& baseline) {
  archive("step", baseline.step);
  archive("loss", baseline.loss);
  archive("held_out", baseline.held_out);
  archive("excess", baseline.excess);
}

void keep(Archive& archive, TrainResult& result) {
  archive("backend", result.backend);
  archive("device", result.device);
  archive("method", result.method);
  archive("precision", result.precision);
  archive("seconds", result.seconds);
  archive("model", result.model);
  archive("stop", result.stop);
  archive("divergence", result.divergence);
  archive("tolerance", result.tolerance);
  archive("loss", result.loss);
  archive("held_out", result.held_out);
  archive("rate.fitted", result.rate.fitted);
  archive("rate.predicted", result.rate.predicted);
  archive("rate.condition_number", result.rate.condition_number);
  archive("warnings", result.warnings);
  archive.if_present("excess", result.excess);
  archive.if_present("steps_to_target", result.steps_to_target);
  archive.if_present("controlled", result.controlled);
  archive.if_present("importance", result.importance);
  archive.if_present("samples", result.samples);
  archive.if_present("untuned", result.untuned);
  archive.if_present("best", result.best);
  archive.if_present("angles", result.angles);
  archive.if_present("low_rank.b", result.low_rank.b);
  archive.if_present("low_rank.c", result.low_rank.c);
  keep_history(archive, result.history);
}

}  // namespace warmstart
