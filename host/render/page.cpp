#include "host/render/page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace warmstart::render {
namespace {

constexpr std::string_view kListing = R"(<meta name="warmstart-files" content=")";

constexpr const char* kStyle = R"(<style>
.warmstart { font: 15px/1.45 system-ui, sans-serif; max-width: 1000px; margin: auto; }
.warmstart .finding { font-size: 1.2em; }
.warmstart .method, .warmstart figcaption { opacity: 0.8; font-size: 0.9em; }
.warmstart .warning { border-left: 4px solid #E69F00; padding: 0.2em 0.8em; background: #E69F001a; }
.warmstart .figures { display: flex; flex-wrap: wrap; gap: 0 2.5em; }
.warmstart figure { margin: 1.2em 0; max-width: 100%; overflow-x: auto; }
.warmstart .figures figcaption { width: 0; min-width: 100%; }
.warmstart svg { max-width: 100%; height: auto; }
.warmstart table { font-size: 14px; border-collapse: collapse; margin-top: 0.4em; border-block: 2px solid; }
.warmstart th, .warmstart td { padding: 0.2em 0.6em; text-align: left; vertical-align: top; }
.warmstart th { border-bottom: 1px solid; }
.warmstart tr:nth-child(even) { background: #8888880f; }
.warmstart .n { white-space: nowrap; font-variant-numeric: tabular-nums; }
.warmstart pre { background: #8888881a; padding: 0.8em; overflow: auto; max-height: 40em; }
</style>
)";

std::string paragraph(const char* kind, const std::string& text) {
  return text.empty() ? "" : fmt::format("<p class=\"{}\">{}</p>\n", kind, escape_xml(text));
}

std::string page_body(const Page& page, bool links) {
  const auto link = [&](const std::string& path, const char* word) {
    return links ? fmt::format(R"( <a href="{}">{}</a>)", path, word) : "";
  };
  std::string out = paragraph("finding", page.finding) + paragraph("method", page.method);
  for (const std::string& warning : page.warnings)
    out += paragraph("warning", "Warning: " + warning);
  out += "<div class=\"figures\">\n";
  for (const Drawing& figure : page.figures) {
    out += fmt::format("<figure>\n{}<figcaption>{}{}</figcaption>\n</figure>\n", figure.svg,
                       escape_xml(figure.caption), link(kPageFolder + figure.name + ".svg", "SVG"));
  }
  out += "</div>\n";
  for (const Table& table : page.tables) {
    out += fmt::format("<figure>\n<figcaption>{}{}{}</figcaption>\n{}</figure>\n",
                       escape_xml(table.caption), link(kPageFolder + table.name + ".csv", "CSV"),
                       link(kPageFolder + table.name + ".tex", "LaTeX"), table.html());
  }
  return out;
}

std::string file_stem(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return name;
}

}  // namespace

void Page::add(const std::string& name, const std::string& caption, Plot plot) {
  if (plot.empty()) return;
  plot.mark_ends_at_zero();
  figures.push_back({file_stem(name), caption, plot.svg(), plot});
}

void Page::add(const std::string& name, const std::string& caption, const HeatMap& map) {
  figures.push_back({file_stem(name), caption, map.svg(), map});
}

void Page::add(const std::string& name, const std::string& caption, const Picture& picture) {
  figures.push_back({file_stem(name), caption, picture.svg(), picture});
}

void Page::add(Table table) {
  table.drop_empty_columns();
  table.name = file_stem(table.name);
  if (!table.columns.empty()) tables.push_back(std::move(table));
}

std::string Page::fragment() const {
  return fmt::format("{}<div class=\"warmstart\">\n{}</div>\n", kStyle, page_body(*this, false));
}

std::map<std::string, std::string> Page::files() const {
  std::map<std::string, std::string> all;
  for (const Drawing& figure : figures) all[kPageFolder + figure.name + ".svg"] = figure.svg;
  for (const Table& table : tables) {
    all[kPageFolder + table.name + ".csv"] = table.csv();
    all[kPageFolder + table.name + ".tex"] = table.latex();
  }
  std::string listing;
  for (const auto& file : all) listing += file.first + " ";
  all[kPageFile] = fmt::format(
      R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
{0}{1}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{6}</title>
{2}<body class="warmstart" style="padding: 1em">
<h1>{6}</h1>
{3}<h2>To repeat this run</h2>
<pre>{4}</pre>
{5}</body>
</html>
)",
      kListing, listing, kStyle, page_body(*this, true), escape_xml(command),
      settings.empty() ? ""
                       : "<p>with this config.toml:</p>\n<pre>" + escape_xml(settings) + "</pre>\n",
      escape_xml(title));
  return all;
}

std::vector<std::string> listed_files(const std::filesystem::path& folder) {
  std::ifstream page(folder / kPageFile);
  std::string line;
  for (int i = 0; i < 4 && !line.starts_with(kListing); ++i) std::getline(page, line);
  if (!line.starts_with(kListing)) return {};
  std::vector<std::string> listed;
  std::istringstream names(line.substr(kListing.size()));
  for (std::string name; names >> name && name.starts_with(kPageFolder);) listed.push_back(name);
  return listed;
}

}  // namespace warmstart::render
