#include "host/models/saved.hpp"

#include "host/training/history.hpp"

namespace warmstart {

void keep(Archive& archive, Subspace& subspace) {
  archive("latent_dim", subspace.latent_dim);
  archive("modes", subspace.modes);
}

void keep(Archive& archive, Features& features) {
  archive("projection", features.projection);
  archive("readout", features.readout);
  archive("activation", features.activation);
  archive("embedding", features.embedding);
  archive.if_present("t_low", features.t_low);
  archive.if_present("t_high", features.t_high);
  archive.if_present("noisy_data", features.noisy_data);
}

void keep(Archive& archive, Model& model) {
  archive("basis", model.basis);
  archive("means", model.means);
  archive("weights", model.weights);
  archive("symmetric", model.symmetric);
  archive("free", model.free);
  archive("constraint", model.constraint);
  archive.if_present("subspaces", model.subspaces);
  archive.if_present("factors", model.factors);
  archive.if_present("free_factors", model.free_factors);
  archive.if_present("free_weights", model.free_weights);
  archive.if_present("features", model.features);
}

void keep(Archive& archive, Measured& measured) {
  archive("value", measured.value);
  archive("standard_error", measured.standard_error);
  archive("rounding", measured.rounding);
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
  keep_history(archive, result.history);
}

}  // namespace warmstart
