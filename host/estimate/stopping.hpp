// When to stop sampling. Each look takes fresh samples, whose number the earlier looks choose, so
// its interval is valid whatever they showed. The looks share the 5% chance of a miss among them.
#pragma once

#include "host/estimate/doubts.hpp"
#include "host/runtime/archive.hpp"
#include "kernels/range.hpp"
#include "warmstart/estimate.hpp"

namespace warmstart {

inline constexpr std::uint64_t kFirstLook = 1 << 14;

/// What a look found.
struct Reading {
  double value = 0;     // of the quantity that the rules name
  double sampling = 0;  // the two parts of its interval's half-width
  double rounding = 0;
  Interval smallest;         // beside any symmetries
  bool sign_hidden = false;  // by rounding
};

class Looks {
 public:
  /// With a count and no rules there is one look, of all the samples. With neither, short looks
  /// plan the count of the last. They judge no estimate by its value, so they share no chance of a
  /// miss.
  Looks(const Stopping& rules, std::uint64_t most_samples, std::uint64_t first_look = kFirstLook);

  [[nodiscard]] kernels::Range range() const { return {first_, count_}; }
  [[nodiscard]] int number() const { return number_; }

  /// Standard errors on each side of this look's intervals.
  [[nodiscard]] double t_quantile() const { return quantile_at(number_); }

  /// Whether rounding keeps every rule on accuracy from being met.
  [[nodiscard]] bool hopeless(const Reading& reading) const;

  struct Times {
    double elapsed, sampling, analysis;  // in all; and this look's two parts
  };

  /// Either the outcome, or nothing and a move to the next look. `taken` may fall short of the
  /// range.
  std::optional<Stopped> judge(const Reading& reading, std::uint64_t taken, const Times& times);

  /// Shortens this look so that its repeat in float64 ends within the time allowed. False if under
  /// a quarter of it would be left.
  bool fit_repeat(std::uint64_t taken, const Times& times);

  /// For a run that plans its count: whether it moves to another look. `aimed` is the interval that
  /// it plans for, with its `rounding`.
  bool plan_another(const Interval& aimed, double rounding);

  /// Whether such a run would meet its aim sooner without this rounding, in float64.
  [[nodiscard]] bool slowed_by(const Interval& aimed, double rounding) const;

  void keep(Archive& archive);

 private:
  [[nodiscard]] bool on_accuracy() const {
    return rules_.absolute || rules_.relative || rules_.sign;
  }
  void move_on(std::uint64_t count);
  [[nodiscard]] double target(double size) const;
  [[nodiscard]] double quantile_at(int look) const;

  /// The factor on the samples that would meet a rule; infinite if none would.
  [[nodiscard]] double growth_needed(const Reading& reading) const;

  Stopping rules_;
  bool planned_;
  std::uint64_t most_;
  int number_ = 1;
  std::uint64_t first_ = 0;
  std::uint64_t count_;
};

/// What a look's samples gave, beside the result that they filled.
struct Look {
  bool finite = true;
  RoundingDoubts doubts = {};
  Looks::Times times = {};
};

enum class AfterLook { kDone, kNextLook, kRepeatInDouble, kOverflow };

/// Decides how a run goes on, and sets `result.stopped` if a rule ends it.
AfterLook after_look(const Look& look, const EstimateOptions& estimate, Looks& looks,
                     HessianResult& result);

}  // namespace warmstart
