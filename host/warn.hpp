// The one way to add a warning. A warning only informs: no code may read its text, and one that a
// user must not miss is an error or a wider interval instead.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

namespace warmstart {

using Warnings = std::vector<std::string>;

/// Adds the sentence, unless it is empty or there already.
template <class... Arguments>
void warn(Warnings& warnings, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  std::string sentence = fmt::format(format, std::forward<Arguments>(arguments)...);
  if (!sentence.empty() && std::ranges::count(warnings, sentence) == 0)
    warnings.push_back(std::move(sentence));
}

inline void merge_warnings(Warnings& warnings, const Warnings& more) {
  for (const std::string& sentence : more) warn(warnings, "{}", sentence);
}

}  // namespace warmstart
