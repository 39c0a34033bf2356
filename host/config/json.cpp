#include "host/config/json.hpp"

#include <cmath>
#include "host/bad_input.hpp"
#include "host/render/cell.hpp"

namespace warmstart {
namespace {

const Json* member_named(const Json& json, std::string_view name) {
  if (name.empty() || json.is_null()) return &json;
  const std::string first(name.substr(0, name.find('.')));
  const auto found = json.find(first);
  if (found == json.end()) return nullptr;
  return member_named(*found, name.substr(std::min(name.size(), first.size() + 1)));
}

}  // namespace

void keep(Archive& archive, Json& json) {
  std::string bytes;
  if (!archive.reading()) Json::to_cbor(json, bytes);
  archive("cbor", bytes);
  if (archive.reading()) json = Json::from_cbor(bytes);
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json result_header() { return {{"format", kResultFormat}, {"version", version()}}; }

Json to_json(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json to_json(const Interval& interval) {
  return {
      {"value", interval.value}, {"low", to_json(interval.low)}, {"high", to_json(interval.high)}};
}

Json to_json(const Measured& measured, const char* name) {
  return {{name, measured.value},
          {"stderr", to_json(measured.standard_error)},
          {"rounding", measured.rounding}};
}

Json finite_json(double value) { return std::isfinite(value) ? Json(value) : Json(); }

void for_each_leaf(const Json& json,
                   const std::function<void(const std::string&, const Json&)>& visit,
                   const std::string& prefix) {
  for (const auto& item : json.items()) {
    if (item.value().is_object()) {
      for_each_leaf(item.value(), visit, prefix + item.key() + ".");
    } else {
      visit(prefix + item.key(), item.value());
    }
  }
}

std::string csv_line(const Json& cells) {
  std::string line;
  for (const Json& cell : cells) {
    if (cell.is_string() || cell.is_structured()) {
      line += render::escape_csv(cell.is_string() ? cell.get<std::string>() : json_text(cell));
    } else if (!cell.is_null()) {
      line += cell.dump();
    }
    line += ',';
  }
  line.back() = '\n';
  return line;
}

const Json& required(const Json& json, std::string_view name) {
  if (const Json* found = member_named(json, name)) return *found;
  throw bad_input(R"(the result is damaged: it has no "{}"; run it again with --force)", name);
}

const Json& optional(const Json& json, std::string_view name) {
  static const Json null;
  const Json* found = member_named(json, name);
  return found != nullptr ? *found : null;
}

bool has_value(const Json& json, std::string_view name) { return !optional(json, name).is_null(); }

double number(const Json& json, std::string_view name) {
  const Json& found = required(json, name);
  return found.is_number() ? found.get<double>() : std::nan("");
}

std::string text(const Json& json, std::string_view name) {
  const Json& found = required(json, name);
  if (found.is_string()) return found;
  return found.is_null() ? "" : json_text(found);
}

Json& make_at(Json& json, std::string_view name) {
  const std::size_t dot = name.find('.');
  Json& first = json[std::string(name.substr(0, dot))];
  return dot == std::string_view::npos ? first : make_at(first, name.substr(dot + 1));
}

}  // namespace warmstart
