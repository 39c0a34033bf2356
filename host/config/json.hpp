// Results as JSON: writing their parts, and finding them again.
#pragma once

#include <nlohmann/json.hpp>
#include "host/runtime/archive.hpp"
#include "host/warn.hpp"
#include "warmstart/estimate.hpp"

namespace warmstart {

using Json = nlohmann::ordered_json;

inline constexpr int kResultFormat = 1;

void keep(Archive& archive, Json& json);

/// Bytes that are not UTF-8, as a message about a user's file may have, are replaced.
std::string json_text(const Json& json, int indent = -1);

/// The start of every result.
Json result_header();

Json to_json(const std::optional<double>& value);
Json to_json(const Interval& interval);
Json to_json(const Measured& measured, const char* name = "value");

/// Null for NaN and the infinities, which JSON lacks.
Json finite_json(double value);

/// Visits whatever is not an object, with its dotted name.
void for_each_leaf(const Json& json,
                   const std::function<void(const std::string&, const Json&)>& visit,
                   const std::string& prefix = "");

/// One line of a CSV file. Null is an empty cell. A string that a spreadsheet would take for a
/// formula gets an apostrophe in front.
std::string csv_line(const Json& cells);

/// The member of that dotted name. A null stands for an object whose members are all null.
/// Throws std::invalid_argument if there is no such member.
const Json& required(const Json& json, std::string_view name);

/// The same, but null if there is none: for names that only some results have.
const Json& optional(const Json& json, std::string_view name);

/// Whether an optional member is there, and is not null.
bool has_value(const Json& json, std::string_view name);

/// Of a required member. Null gives NaN, or no text.
double number(const Json& json, std::string_view name = "");
std::string text(const Json& json, std::string_view name = "");

/// Whether a point of a sweep got as far as a result. One that diverged has a result, and failed.
inline bool gave_result(const Json& point) { return has_value(point, "format"); }
inline bool point_failed(const Json& point) { return has_value(point, "error"); }

inline bool is_sweep(const Json& result) { return has_value(result, "points"); }
inline bool is_of_network(const Json& result) { return has_value(result, "layers"); }

/// For a result of `train`, or the `problem` in one of `hessian`.
inline bool is_of_features(const Json& json) { return optional(json, "family") == "features"; }

/// The member of that dotted name, which is made if it is missing.
Json& make_at(Json& json, std::string_view name);

}  // namespace warmstart
