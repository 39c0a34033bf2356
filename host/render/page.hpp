// A report: one HTML file that opens offline, and a file for each figure and table.
#pragma once

#include <filesystem>
#include <map>
#include <variant>

#include "host/render/figure.hpp"
#include "host/render/table.hpp"

namespace warmstart::render {

inline constexpr const char* kPageFile = "report.html";
inline constexpr const char* kPageFolder = "report_files/";

struct Drawing {
  std::string name;  // of its file
  std::string caption;
  std::string svg;
  std::variant<Plot, HeatMap, Picture> content;
};

/// No text here is escaped yet.
struct Page {
  std::string title;
  std::string finding;
  std::string method;
  std::vector<std::string> warnings;
  std::vector<Drawing> figures;
  std::vector<Table> tables;
  std::string command;   // that repeats the run
  std::string settings;  // which the command reads

  /// These leave out what is empty.
  void add(const std::string& name, const std::string& caption, Plot plot);
  void add(const std::string& name, const std::string& caption, const HeatMap& map);
  void add(const std::string& name, const std::string& caption, const Picture& picture);
  void add(Table table);

  /// For a notebook's cell: no title, settings or links, and styles that touch nothing else.
  [[nodiscard]] std::string fragment() const;

  /// By their paths in the run's folder.
  [[nodiscard]] std::map<std::string, std::string> files() const;
};

/// The paths of the figures and tables that the folder's report lists.
std::vector<std::string> listed_files(const std::filesystem::path& folder);

}  // namespace warmstart::render
