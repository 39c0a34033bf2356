// How a command shows its results, in the terminal, on the page and in sweeps.
#pragma once

#include "host/render/page.hpp"
#include "host/run/command.hpp"

namespace warmstart::view {

using render::Cell;
using render::Mark;
using render::Page;
using render::Plot;
using render::Series;
using render::Spacing;
using render::Table;

/// A curve that a sweep draws beside a field's own, if it has just one.
struct Companion {
  std::string label;
  std::string name;
  Mark mark;
  int colour;
  bool with_every_curve = false;
};

struct InSweeps {
  std::string label;
  int order = 0;                          // on the page, where the first leads
  std::string figure = {};                // the name of its figures; empty for the table alone
  std::vector<std::string> columns = {};  // of sweep.csv for the terminal, if not just its value
  std::vector<Companion> companions = {};
  std::string noun = {};     // for sentences, if not the label
  std::string caption = {};  // if not the noun
  bool has_verdict = false;  // its figures mark zero, and the convex region
  std::string spread = {};   // what its bands do, if not what the sweep's do
  bool may_be_negative = false;
  bool is_share = false;
  bool is_error = false;  // it may fall as a power of the number of points
};

/// One name of a result. Each place shows it under its own label, and only if it has one.
struct Field {
  std::string name;  // dotted
  std::string terminal = {};
  std::string page = {};
  InSweeps sweep = {};

  /// Its own text for the terminal, from the object that holds it. Empty leaves the row out.
  std::string (*text)(const Json& holder) = nullptr;
};

using Fields = std::vector<Field>;

struct SavedRun {
  Json result;
  std::function<std::optional<std::string>(const std::string&)> file;  // by name, if the run has it

  /// The same for a file that may be too large to hold, and null in place of none. Empty for a run
  /// that is in memory.
  std::function<std::unique_ptr<std::istream>(const std::string&)> stream = {};
};

struct View {
  std::string title;
  Fields fields;
  std::string (*summary)(const Json& result);
  void (*page)(const SavedRun& run, Page& page);

  /// By default, the fields' figures and table, led by the point at which the first is lowest.
  void (*sweep_page)(const Json& points, const Keys& keys, Page& page) = nullptr;

  /// A point as a sweep's summary shows it, and a note under that summary.
  Json (*sweep_point)(Json point) = nullptr;
  std::string (*sweep_note)(const Json& points) = nullptr;

  std::string samples_are = "samples an estimate";
};

}  // namespace warmstart::view
