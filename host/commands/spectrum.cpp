#include "host/commands/spectrum.hpp"

#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart {

Key spectrum_table() {
  using key::whole;
  return key::table("spectrum", {whole("count"), "tolerance", whole("products"), whole("probes"),
                                 whole("steps")});
}

SpectrumOptions read_spectrum(Section& root, const SpectrumOptions& usual) {
  if (!root.has("spectrum")) return usual;
  Section table = root.child("spectrum");
  return {.count = table.size("count", usual.count),
          .tolerance = table.number("tolerance", usual.tolerance),
          .products = table.size("products", usual.products),
          .probes = table.size("probes", usual.probes),
          .steps = table.size("steps", usual.steps),
          .list_ends = true};
}

void add_ends(Json& json, const SpectrumEnd& lowest, const SpectrumEnd& highest) {
  for (const Interval& value : lowest.values) json["lowest"].push_back(to_json(value));
  for (const Interval& value : highest.values) json["highest"].push_back(to_json(value));
}

namespace view {
namespace {

std::string list_text(const Json& list) {
  std::string lines;
  for (const Json& value : list)
    lines += lines.empty() ? interval_text(value) + "\n" : row("", interval_text(value));
  return lines.substr(0, lines.size() - 1);
}

}  // namespace

Fields end_fields() {
  return {{.name = "lowest",
           .terminal = "lowest eigenvalues",
           .text = [](const Json& holder) { return list_text(holder["lowest"]); }},
          {.name = "highest", .terminal = "highest eigenvalues", .text = [](const Json& holder) {
             return list_text(holder["highest"]);
           }}};
}

void add_end_figures(const Json& holder, Page& page) {
  for (const std::string end : {"lowest", "highest"}) {
    const Json& list = optional(holder, end);
    Plot plot{{"rank, from the " + end}, {"eigenvalue", Spacing::kLinear}, {{"", Mark::kPoints}}};
    for (std::size_t i = 0; i < list.size(); ++i) {
      plot.x.names.push_back(std::to_string(i + 1));
      add_point(plot.series[0], static_cast<double>(i), list[i], "");
    }
    page.add(
        end,
        fmt::format("The {} eigenvalues{}.", end, plot.has_bands() ? ", with 95% intervals" : ""),
        plot);
  }
}

void add_end_table(const Json& holder, const std::string& prefix, const std::string& where,
                   Page& page) {
  Table table{prefix + "ends",
              fmt::format("Both ends of the spectrum{}. Brackets are 95% intervals.", where),
              {"rank from the end", "lowest eigenvalues", "highest eigenvalues"}};
  for (std::size_t i = 0; i < optional(holder, "lowest").size(); ++i) {
    table.rows.push_back({Cell::number(static_cast<double>(i + 1)), cell(holder.at("lowest").at(i)),
                          cell(holder.at("highest").at(i))});
  }
  page.add(std::move(table));
}

}  // namespace view
}  // namespace warmstart
