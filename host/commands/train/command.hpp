// `train`: pretraining, then few-shot training.
#pragma once

#include <array>

#include "host/view/view.hpp"

namespace warmstart {

Command train_command();

/// The names of a phase that every family summarises over its starts.
inline constexpr std::array kSummarised{
    "steps",         "loss",          "held_out",         "subspace_error", "excess",
    "largest_angle", "untuned.loss",  "untuned.held_out", "untuned.excess", "best.step",
    "best.loss",     "best.held_out", "best.excess"};

namespace view {

const View& train_view();

/// The loss, the gradient and the errors by step, from history.csv.
void add_curves(const SavedRun& run, const std::string& phase, Page& page);
std::string phase_title(const std::string& phase);

/// For the terminal, from a phase.
std::string untuned_text(const Json& phase);
std::string best_text(const Json& phase);

/// A sentence and a space for each phase that did harm, in the first start or in others.
std::string harm_text(const Json& result);
Table baselines_table(const Json& result);

/// Whether a phase has a target, or an excess that is not just its loss or its held-out loss again.
bool excess_is_news(const Json& phase);

/// A spread over the starts as `value`, `low` and `high`: the mean with its interval. An older
/// result has none, and gives the median between the least and the greatest.
Json centre_of(const Json& spread);

/// A result whose phases are those of one pretrained model, and speak for all starts by
/// centre_of().
Json over_starts(Json result, const std::string& model);

/// Whether a phase of over_starts(), which may be null, has a descent that did not converge.
bool fell_short(const Json& phase);

/// An entry of `starts` without its steps, unless all its starts converged.
Json without_lucky_steps(Json entry);

void train_sweep(const Json& points, const Keys& keys, Page& page);
std::string starts_note(const Json& points);

}  // namespace view
}  // namespace warmstart
