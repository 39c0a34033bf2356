// Numbers, scales and figures. tests/python/ parses whole reports.
#include "host/render/page.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

using render::Cell;
using render::Scale;
using render::Spacing;

std::string tick_labels(const Scale& scale) {
  std::vector<render::Tick> ticks = scale.ticks(7);
  std::ranges::sort(ticks, {}, &render::Tick::value);
  std::string text;
  for (const render::Tick& tick : ticks) {
    if (!tick.label.empty())
      text += tick.label + (tick.exponent.empty() ? "" : "^" + tick.exponent) + " ";
  }
  return text;
}

TEST(Cells, DigitsFollowTheError) {
  EXPECT_EQ(Cell::with_error(1.23456, 0.0234).plain(), "1.235 ± 0.023");
  EXPECT_EQ(Cell::with_error(8.23841e-5, 3.14e-8).latex(),
            "$(8.2384 \\pm 0.0031) \\times 10^{-5}$");
  EXPECT_EQ(Cell::with_error(12346, 678).csv(true, true), "1.235e4,0.068e4,,");
  EXPECT_EQ(Cell::with_error(-1e-9, 0.5).plain(), "0.00 ± 0.50");
  EXPECT_EQ(Cell::interval(-3.0012, -3.0149, -2.9871).plain(), "−3.001 [−3.015, −2.987]");
  EXPECT_EQ(Cell::interval(0.123, 0.01, 45).plain(), "0.12 [0.01, 45.00]");
  EXPECT_EQ(Cell::interval(1.5, 1.4189, 1.5801).csv(false, true), "1.50,1.41,1.59");  // outwards
  EXPECT_EQ(Cell::number(2.5e-12).plain(), "2.5×10⁻¹²");
  EXPECT_EQ(Cell::number(65536).plain(), "65536");
  EXPECT_TRUE(Cell::number(std::nan("")).empty());
}

TEST(Cells, TextCannotBecomeMarkup) {
  const render::Table table{"t", "", {"a_b"}, {{"<i>&\\input{x}%"}, {"=1+1"}}};
  EXPECT_THAT(table.html(), testing::HasSubstr("&lt;i&gt;&amp;\\input{x}%"));
  EXPECT_THAT(
      table.latex(),
      testing::HasSubstr(
          "a\\_b \\\\\n\\midrule\n\\textless{}i\\textgreater{}\\&\\textbackslash{}input\\{x\\}\\% "
          "\\\\\n"));
  EXPECT_EQ(table.csv(), "a_b\n<i>&\\input{x}%\n'=1+1\n");
}

TEST(Scales, TheValuesChooseTheSpacingAndTicks) {
  EXPECT_EQ(tick_labels({{0.1, 0.55, 1}, {}, Spacing::kAuto}), "0.2 0.4 0.6 0.8 1.0 ");
  EXPECT_EQ(tick_labels({{1, 2, 3}, {}, Spacing::kAuto}), "1 2 3 ");
  EXPECT_EQ(tick_labels({{1e-6, 1e-4, 1e-2}, {}, Spacing::kAuto}),
            "10^−6 10^−5 10^−4 10^−3 10^−2 ");
  EXPECT_EQ(tick_labels({{-1, -0.1, 0.1, 100}, {}, Spacing::kAuto}), "−1 −0.1 0 0.1 1 10 100 ");
  EXPECT_EQ(tick_labels({{0, 4e-7}, {}, Spacing::kLinear}), "0 1×10^−7 2×10^−7 3×10^−7 4×10^−7 ");
}

TEST(Scales, AnyValuesGiveOrderedPlacesAndSomeLabels) {
  const double nan = std::nan("");
  for (const std::vector<double>& values : std::vector<std::vector<double>>{{},
                                                                            {0},
                                                                            {nan},
                                                                            {5, 5},
                                                                            {1, 1 + 1e-15},
                                                                            {1, 1 + 1e-9},
                                                                            {-1e299, 1e299},
                                                                            {5e-324, 1e-310},
                                                                            {1e-299, 1e299},
                                                                            {-3, 0, 1e-200},
                                                                            {1e308, -HUGE_VAL}}) {
    for (const Spacing spacing :
         {Spacing::kAuto, Spacing::kLinear, Spacing::kLog, Spacing::kSymlog}) {
      const Scale scale(values, {}, spacing);
      EXPECT_NEAR(scale.place(scale.value_at(0.3)), 0.3, 1e-4) << testing::PrintToString(values);
      EXPECT_THAT(tick_labels(scale), testing::MatchesRegex("([^ an]+ ){2,12}"))
          << testing::PrintToString(values);
    }
  }
}

TEST(Figures, AMillionPointsMakeASmallFileThatKeepsASpike) {
  render::Series series;
  for (int i = 0; i < 1'000'000; ++i) series.add(i, i == 500'001 ? 2 : 1);
  const std::string svg = render::Plot{{"x", Spacing::kLinear}, {"y"}, {series}}.svg();
  EXPECT_LT(svg.size(), 50'000);
  // The frame runs from 12 to 252, and the extremes lie 1/27 of that inside it.
  EXPECT_THAT(svg, testing::AllOf(testing::HasSubstr(" 20.9 "), testing::HasSubstr(" 243.1 ")));
}

TEST(Figures, AnIntervalThatReachesZeroDoesNotFillALogAxis) {
  render::Series series;
  series.add(1, 100, 90, 110);
  series.add(2, 10, 0, 25);
  series.add(3, 1, 0.5, 1.5);
  render::Page page;
  for (const Spacing spacing : {Spacing::kLog, Spacing::kLinear})
    page.add("a", "", render::Plot{{"x"}, {"y", spacing}, {series}});
  const std::vector<render::Series>& log = std::get<render::Plot>(page.figures[0].content).series;
  ASSERT_EQ(log.size(), 2);
  EXPECT_THAT(log[0].low, testing::ElementsAre(90, 10, 0.5));
  EXPECT_THAT(log[1].x, testing::ElementsAre(2));
  EXPECT_THAT(page.figures[0].svg, testing::HasSubstr("interval reaches 0"));
  EXPECT_EQ(std::get<render::Plot>(page.figures[1].content).series[0].low, series.low);
}

TEST_F(Program, AReportReadsOnlyTheSamplesThatItDraws) {
  const nlohmann::json result = json_of("sample --set sample.count=3000 --out a");
  const std::string figure = contents(path("a/report_files/samples.svg"));
  // The same samples, and then a hole that no memory could hold and that takes no room on disk.
  std::string bytes = contents(path("a/samples.npy"));
  bytes.replace(bytes.find("(3000,"), 6, "(3000000000,");
  bytes.erase(bytes.find('\n') - 6, 6);
  const std::uintmax_t row = 8 * result["dim"].get<std::uintmax_t>();
  std::filesystem::resize_file(write("a/samples.npy", bytes),
                               bytes.size() + (3'000'000'000 - 3000) * row);
  std::filesystem::remove(path("a/report_files/samples.svg"));
  EXPECT_EQ(run("report a").status, 0);
  EXPECT_TRUE(contents(path("a/report_files/samples.svg")) == figure);
}

TEST_F(Program, AReportIsRebuiltAndReplacedWithoutHarmToOtherFiles) {
  ASSERT_EQ(run("hessian --samples 1e4 --out a").status, 0);
  const std::string page = contents(path("a/report.html"));
  std::filesystem::remove(path("a/report.html"));
  EXPECT_EQ(run("report a").out, "a/report.html\n");
  EXPECT_EQ(contents(path("a/report.html")), page);

  write("a/report_files/mine.svg", "mine");
  ASSERT_EQ(run("sample --out a --force").status, 0);
  EXPECT_FALSE(std::filesystem::exists(path("a/report_files/spectrum.svg")));
  EXPECT_TRUE(std::filesystem::exists(path("a/report_files/samples.svg")));
  EXPECT_EQ(contents(path("a/report_files/mine.svg")), "mine");

  expect_refusals("", {{"report", "DIR", "required"}});
  EXPECT_THAT(run("report b").err, testing::HasSubstr("no result.json"));
  for (const char* damaged :
       {R"({"format": 1})", R"({"format": 1, "points": [{"format": 1, "verdict": 2}]})", "{"}) {
    write("a/result.json", damaged);
    EXPECT_EQ(run("report a").status, 2) << damaged;
  }
}

}  // namespace
}  // namespace warmstart::test
