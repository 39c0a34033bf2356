#include "host/training/saved.hpp"

#include <cmath>

namespace warmstart {

void keep_history(Archive& archive, std::vector<HistoryRow>& history) {
  constexpr std::array kPlain{&HistoryRow::loss, &HistoryRow::loss_error,
                              &HistoryRow::gradient_norm, &HistoryRow::gradient_error};
  constexpr std::array kOptional{&HistoryRow::step_size,      &HistoryRow::held_out,
                                 &HistoryRow::subspace_error, &HistoryRow::means_error,
                                 &HistoryRow::smallest,       &HistoryRow::largest};
  // A column for each step, with NaN for what is absent.
  Matrix table(kPlain.size() + kOptional.size(), history.size());
  for (Index step = 0; step < table.cols(); ++step) {
    Index i = 0;
    for (const auto member : kPlain) table(i++, step) = history[step].*member;
    for (const auto member : kOptional) table(i++, step) = (history[step].*member).value_or(NAN);
  }
  archive("history", table);
  if (!archive.reading()) return;
  history.assign(table.cols(), {});
  for (Index step = 0; step < table.cols(); ++step) {
    Index i = 0;
    history[step].step = step;
    for (const auto member : kPlain) history[step].*member = table(i++, step);
    for (const auto member : kOptional) {
      if (const double value = table(i++, step); !std::isnan(value)) history[step].*member = value;
    }
  }
}

void keep(Archive& archive, Model& model) {
  archive("basis", model.basis);
  archive("means", model.means);
  archive("weights", model.weights);
  archive("symmetric", model.symmetric);
  archive("free", model.free);
  archive("constraint", model.constraint);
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
  keep_history(archive, result.history);
}

}  // namespace warmstart
