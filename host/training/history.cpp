#include "host/training/history.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace warmstart {

void keep(Archive& archive, Interval& interval) {
  archive("value", interval.value);
  archive("low", interval.low);
  archive("high", interval.high);
}

void keep(Archive& archive, SpectrumEnd& end) {
  archive("values", end.values);
  archive("vectors", end.vectors);
}

namespace {

/// Those of a history that skips steps.
void keep_steps(Archive& archive, std::vector<HistoryRow>& history) {
  std::vector<std::int64_t> steps;
  if (!history.empty() && history.back().step >= std::ssize(history))
    std::ranges::transform(history, std::back_inserter(steps), &HistoryRow::step);
  archive.if_present("steps", steps);
  for (std::size_t i = 0; i < steps.size(); ++i) history.at(i).step = steps[i];
}

/// Those that only some rows have.
void keep_large_parts(Archive& archive, std::vector<HistoryRow>& history) {
  std::vector<std::int64_t> places;
  for (const HistoryRow& row : history) {
    if (row.parameters.size() > 0 || !row.lowest.values.empty())
      places.push_back(&row - history.data());
  }
  archive.if_present("large_rows", places);
  for (const std::int64_t place : places) {
    HistoryRow& row = history.at(place);
    const std::string name = "row" + std::to_string(place);
    archive(name + ".parameters", row.parameters);
    archive(name + ".lowest", row.lowest);
    archive(name + ".highest", row.highest);
    if (archive.reading() && !row.lowest.values.empty())
      row.smallest_interval = row.lowest.values[0];
    archive.if_present(name + ".smallest", row.smallest_interval);
  }
}

}  // namespace

void keep_history(Archive& archive, std::vector<HistoryRow>& history) {
  constexpr std::array kPlain{&HistoryRow::loss, &HistoryRow::loss_error,
                              &HistoryRow::gradient_norm, &HistoryRow::gradient_error};
  constexpr std::array kOptional{&HistoryRow::step_size,      &HistoryRow::held_out,
                                 &HistoryRow::subspace_error, &HistoryRow::means_error,
                                 &HistoryRow::smallest,       &HistoryRow::largest,
                                 &HistoryRow::excess};
  // A column for each step, with NaN for what is absent.
  Matrix table(kPlain.size() + kOptional.size(), history.size());
  for (Index step = 0; step < table.cols(); ++step) {
    Index i = 0;
    for (const auto member : kPlain) table(i++, step) = history[step].*member;
    for (const auto member : kOptional) table(i++, step) = (history[step].*member).value_or(NAN);
  }
  archive("history", table);
  if (!archive.reading()) {
    keep_steps(archive, history);
    return keep_large_parts(archive, history);
  }
  // New members go last, so that an earlier release's table only lacks rows.
  table.conservativeResizeLike(
      Matrix::Constant(kPlain.size() + kOptional.size(), table.cols(), NAN));
  history.assign(table.cols(), {});
  for (Index step = 0; step < table.cols(); ++step) {
    Index i = 0;
    history[step].step = step;
    for (const auto member : kPlain) history[step].*member = table(i++, step);
    for (const auto member : kOptional) {
      if (const double value = table(i++, step); !std::isnan(value)) history[step].*member = value;
    }
  }
  keep_steps(archive, history);
  keep_large_parts(archive, history);
}

std::optional<double> fitted_rate(const std::vector<HistoryRow>& history, bool noisy) {
  const auto end = std::find_if(history.begin(), history.end(), [&](const HistoryRow& row) {
    return !(row.gradient_norm > (noisy ? 3 * row.gradient_error : 0));
  });
  const std::span rows(history.begin() + (end - history.begin()) / 2, end);
  if (rows.size() < 3) return std::nullopt;
  Vector steps(rows.size());
  Vector logs(rows.size());
  for (Index i = 0; const HistoryRow& row : rows) {
    steps(i) = static_cast<double>(row.step);
    logs(i++) = std::log(row.gradient_norm);
  }
  steps.array() -= steps.mean();
  return std::exp(steps.dot(logs) / steps.squaredNorm());  // the least-squares slope
}

}  // namespace warmstart
