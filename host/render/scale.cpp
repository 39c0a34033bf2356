#include "host/render/scale.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace warmstart::render {
namespace {

/// Far enough inside the range of double for differences and margins.
constexpr double kHuge = 1e300;
constexpr double kTiny = 1e-300;
constexpr double kFinestShare = 1e-12;  // of the largest value, that an axis tells apart

bool usable(double value) { return std::abs(value) < kHuge; }

std::string signed_label(const std::string& text) {
  return text.starts_with('-') ? "−" + text.substr(1) : text;
}

/// `digit` times a power of ten.
Tick decade_tick(int digit, int power, bool plain) {
  const double value = digit * std::pow(10.0, power);
  if (plain) return {value, signed_label(fmt::format("{:g}", value)), ""};
  return {
      value,
      signed_label(std::abs(digit) == 1 ? fmt::format("{}0", digit) : fmt::format("{}×10", digit)),
      signed_label(std::to_string(power))};
}

}  // namespace

Scale::Scale(std::vector<double> values, const std::vector<double>& ends, Spacing spacing,
             double linear_below)
    : spacing_(spacing) {
  std::erase_if(values, [](double value) { return !usable(value); });
  whole_ = std::ranges::all_of(values, [](double value) { return value == std::round(value); });
  std::vector<double> sizes;
  for (const double value : values) {
    if (std::abs(value) > kTiny) sizes.push_back(std::abs(value));
  }
  std::ranges::sort(sizes);
  if (sizes.empty() || (spacing == Spacing::kLog && std::ranges::max(values) <= 0)) {
    spacing_ = Spacing::kLinear;
  } else {
    // A curve that crosses zero has a few tiny values, which must not decide the scale.
    const double small = sizes[sizes.size() / 8];
    linear_below_ =
        std::pow(10.0, std::ceil(std::log10(std::max(small, kFinestShare * sizes.back()))));
    if (spacing == Spacing::kAuto) {
      const bool positive = std::ranges::min(values) > 0;
      const bool wide = sizes.back() >= (positive ? 40 * sizes[sizes.size() / 16] : 200 * small);
      spacing_ = !wide ? Spacing::kLinear : (positive ? Spacing::kLog : Spacing::kSymlog);
    }
  }
  if (linear_below > 0) linear_below_ = linear_below;
  values.insert(values.end(), ends.begin(), ends.end());
  std::erase_if(values, [&](double value) { return !shows(value); });
  if (values.empty()) return;
  low_ = forward(std::ranges::min(values));
  high_ = forward(std::ranges::max(values));
  double margin = 0.04 * (high_ - low_);
  const bool linear = spacing_ == Spacing::kLinear;
  if (margin <= kFinestShare * std::abs(high_) + (linear ? kTiny : kFinestShare))
    margin = linear && std::abs(high_) > 1e10 * kTiny ? 0.1 * std::abs(high_) : 1;
  low_ = std::max(low_ - margin, forward(-1e5 * kHuge));
  high_ = std::min(high_ + margin, forward(1e5 * kHuge));
}

bool Scale::shows(double value) const {
  return usable(value) && (spacing_ != Spacing::kLog || value > kTiny);
}

double Scale::forward(double value) const {
  if (spacing_ == Spacing::kLog) return std::log10(std::max(value, kTiny));
  if (spacing_ == Spacing::kLinear) return value;
  const double size = std::abs(value) / linear_below_;
  return std::copysign(size <= 1 ? size : 1 + std::log10(size), value);
}

double Scale::place(double value) const {
  return std::clamp((forward(value) - low_) / (high_ - low_), 0.0, 1.0);
}

double Scale::value_at(double place) const {
  const double at = std::lerp(low_, high_, place);
  if (spacing_ == Spacing::kLog) return std::pow(10.0, at);
  if (spacing_ == Spacing::kLinear) return at;
  return linear_below_ *
         std::copysign(std::abs(at) <= 1 ? at : std::pow(10.0, std::abs(at) - 1), at);
}

std::vector<Tick> Scale::ticks(int room) const {
  std::vector<Tick> found = spacing_ == Spacing::kLinear ? std::vector<Tick>() : decade_ticks(room);
  std::erase_if(found, [&](const Tick& tick) {
    return forward(tick.value) < low_ || forward(tick.value) > high_;
  });
  const auto labelled =
      std::ranges::count_if(found, [](const Tick& tick) { return !tick.label.empty(); });
  return labelled >= 2 ? found : even_ticks(room);
}

std::vector<Tick> Scale::even_ticks(int room) const {
  const double low = value_at(0);
  const double high = value_at(1);
  const double least = std::max((high - low) / room, whole_ && high - low > 1 ? 1 : 0.0);
  int power = static_cast<int>(std::floor(std::log10(least)));
  const double leading = least / std::pow(10.0, power);
  const int digit = leading <= 1 ? 1 : (leading <= 2 ? 2 : (leading <= 5 ? 5 : 10));
  const double step = digit * std::pow(10.0, power);
  if (digit == 10) ++power;
  const int top = static_cast<int>(std::floor(std::log10(std::max(-low, high))));
  const int shared = top < -3 || top > 5 ? top : 0;
  std::vector<Tick> found;
  for (auto k = std::llround(std::ceil(low / step)); static_cast<double>(k) * step <= high; ++k) {
    const double value = static_cast<double>(k) * step;
    const std::string digits = signed_label(
        fmt::format("{:.{}f}", value / std::pow(10.0, shared), std::max(0, shared - power)));
    if (k == 0 || shared == 0) {
      found.push_back({value, k == 0 ? "0" : digits, ""});
    } else {
      found.push_back({value, digits + "×10", signed_label(std::to_string(shared))});
    }
  }
  return found;
}

std::vector<Tick> Scale::decade_ticks(int room) const {
  const bool symmetric = spacing_ == Spacing::kSymlog;
  const double span = high_ - low_;
  const int stride = static_cast<int>(std::ceil(span / (room + 1)));
  const auto first =
      static_cast<int>(symmetric ? std::round(std::log10(linear_below_)) : std::floor(low_));
  const auto last = static_cast<int>(std::floor(std::log10(std::max(-value_at(0), value_at(1)))));
  const bool plain = first >= -3 && last <= 3;
  std::vector<Tick> found;
  if (symmetric) found.push_back({0, "0", ""});
  for (int power = first; power <= last; ++power) {
    // Zero lies one decade's length below the first power.
    const bool kept = (symmetric ? power - first + 1 : power) % stride == 0;
    for (int digit = 1; digit <= (span < 8 ? 9 : 1); ++digit) {
      const bool named = digit == 1 ? kept : 3 * span <= room && (digit == 2 || digit == 5);
      for (const int sign : {1, -1}) {
        if (sign < 0 && !symmetric) continue;
        const Tick tick = decade_tick(sign * digit, power, plain);
        found.push_back(named ? tick : Tick{tick.value, "", ""});
      }
    }
  }
  return found;
}

}  // namespace warmstart::render
