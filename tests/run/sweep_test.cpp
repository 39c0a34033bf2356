// Sweeps, against the same points run one by one.
#include "host/run/grid.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/jobs.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

using testing::HasSubstr;

Json axis(const std::string& line, const std::string& command = "hessian") {
  const Grid grid(parse_config("[sweep]\n" + line, "a file"), command_named(command).keys);
  Json values;
  for (std::int64_t i = 0; i < grid.size(); ++i) values.push_back(grid.settings_at(i).front());
  return values;
}

TEST(Grid, RangesGiveTheValuesThatAUserWouldType) {
  EXPECT_EQ(axis("'loss.t' = { from = 0.1, to = 0.5, count = 5 }"),
            Json({0.1, 0.2, 0.3, 0.4, 0.5}));
  EXPECT_EQ(axis("loss.t = { from = 0.01, to = 10, count = 4, scale = 'log' }"),
            Json({0.01, 0.1, 1, 10}));
  EXPECT_EQ(axis("model.basis = { from = -0.1, to = 0.2, count = 4 }"), Json({-0.1, 0, 0.1, 0.2}));
  EXPECT_EQ(axis("task.count = { from = 1, to = 10, count = 6, scale = 'log' }", "finetune"),
            Json({1, 2, 3, 4, 6, 10}));
  EXPECT_EQ(axis("loss.t = [[0.1, 2], 1]"), Json::parse("[[0.1, 2], 1]"));
}

TEST_F(Program, EachPointOfASweepIsThatRunAlone) {
  const std::vector<std::array<std::string, 3>> sweeps{
      {"hessian --samples 1e4", "model.basis.noise", "loss.t"},
      {"train --set pretrain.steps=5 --set fewshot.steps=5", "model.basis.noise", "loss.t"},
      {"finetune --set descent.steps=5", "task.noise", "task.target.noise"}};
  for (const auto& [job, first, second] : sweeps) {
    const std::string base = job.starts_with("train") ? job + " --set model.basis={}" : job;
    const nlohmann::json points = json_of(fmt::format(
        "{} --set sweep.{}=[0.1,0.2] --set sweep.{}=[0.3,0.4,0.5]", base, first, second))["points"];
    ASSERT_EQ(points.size(), 6);
    for (nlohmann::json point : {points[1], points[5]}) {
      const nlohmann::json alone = json_of(fmt::format("{} --set {}={} --set {}={}", base, first,
                                                       point["settings"][first].dump(), second,
                                                       point["settings"][second].dump()));
      point.erase("settings");
      point.update({{"command", job.substr(0, job.find(' '))}, {"files", nlohmann::json::array()}});
      EXPECT_EQ(untimed(point), untimed(alone));
    }
  }
}

TEST_F(Program, AFailedPointIsRecordedAndTheRestGoOn) {
  write("in/=mu.csv", "1\n-1\n");
  write("in/bad.csv", "1\n\xE9\n");
  write("in/a.toml",
        "\xEF\xBB\xBF[data]\r\ndim = 2\r\n[sweep]\r\n\"data.means\" = ['=1+1', '=mu.csv', "
        "'bad.csv']\r\n");
  const Outcome outcome = run("hessian in/a.toml --samples 1e3 --out a");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("2 of 3 points failed"));
  const Json points = saved_result(path("a"))["points"];
  EXPECT_THAT(points[0]["error"], HasSubstr("cannot open"));
  EXPECT_EQ(points[1]["parameters"], 2);
  const std::string table = contents(path("a/sweep.csv"));
  EXPECT_EQ(std::ranges::count(table, '\n'), 4);
  EXPECT_THAT(table, testing::AllOf(testing::StartsWith("data.means,"),
                                    HasSubstr(",smallest.value,"), HasSubstr("\n'=1+1,")));
  nlohmann::json again = points[1];
  again["settings"]["data.means"] = std::filesystem::canonical(path("in/=mu.csv")).string();
  EXPECT_EQ(untimed(json_of("hessian a/config.toml")["points"][1]), untimed(again));
}

TEST_F(Program, TheTableGrowsWhileASweepRuns) {
  write("stop.sh",
        "\"$@\" & pid=$!\nwhile ! grep -qs ^2000, a/sweep.csv && kill -0 $pid; do sleep 0.01; "
        "done\nkill -9 $pid");
  run("hessian --backend cpu --set sweep.estimate.samples=[1000,2000,1e13] --out a", "sh stop.sh");
  EXPECT_EQ(std::ranges::count(contents(path("a/sweep.csv")), '\n'), 3);
}

TEST_F(Program, AnInterruptedForcedSweepLeavesTheEarlierRunWhole) {
  json_of("hessian --samples 100 --set sweep.loss.t=[1,2,3] --out a");
  const std::string result = contents(path("a/result.json"));
  const std::string table = contents(path("a/sweep.csv"));
  write("stop.sh",
        "\"$@\" & pid=$!\nwhile ! cat a/*.csv | grep -qs ^2000, && kill -0 $pid; do sleep 0.01; "
        "done\nkill -9 $pid\nwait");
  run("hessian --backend cpu --set sweep.estimate.samples=[1000,2000,1e13] --out a --force",
      "sh stop.sh");
  EXPECT_EQ(contents(path("a/result.json")), result);
  EXPECT_EQ(contents(path("a/sweep.csv")), table);
  EXPECT_EQ(std::ranges::count(contents(path("a/sweep.unfinished.csv")), '\n'), 3);

  const nlohmann::json again =
      json_of("hessian --samples 100 --set sweep.loss.t=[1] --out a --force");
  EXPECT_THAT(again["warnings"].dump(), testing::Not(HasSubstr("kept")));
  EXPECT_EQ(std::ranges::count(contents(path("a/sweep.csv")), '\n'), 2);
  EXPECT_FALSE(std::filesystem::exists(path("a/sweep.unfinished.csv")));
}

TEST_F(Program, ASweepOverFilesShowsNoFoldersAboveThem) {
  write("in/one/mu.csv", "1\n-1\n");
  write("in/two/mu.csv", "2\n-2\n");
  write("in/bad.csv", "2\nx\n");
  const std::string above = path("").parent_path().filename();
  for (const std::string& folder : {std::string("in/"), path("in/").string()}) {
    write("a.toml", fmt::format("data.dim = 2\n[sweep]\n'data.means' = ['{0}one/mu.csv', "
                                "'{0}two/mu.csv', '{0}bad.csv']",
                                folder));
    const nlohmann::json result = json_of("hessian a.toml --samples 100 --out a --force");
    EXPECT_EQ(result["points"][1]["settings"]["data.means"], folder + "two/mu.csv");
    for (const char* name :
         {"a/report.html", "a/report_files/points.tex", "a/report_files/points.csv"}) {
      EXPECT_THAT(contents(path(name)), HasSubstr("two/mu.csv")) << name;
      EXPECT_EQ(contents(path(name)).find(above), std::string::npos) << name;
    }
    EXPECT_EQ(untimed(json_of("hessian a/config.toml")["points"][1]["loss"]),
              untimed(result["points"][1]["loss"]));
  }
}

TEST_F(Program, BadSweepsAreRefusedWithARemedy) {
  expect_refusals(
      "hessian --out a",
      {{"--set sweep.loss.tt=[1,2]", "loss.tt", "did you mean t"},
       {"--set sweep.t=[1]", "sweep.t names no key", "loss.t"},
       {"--set sweep.loss.t=[]", "sweep.loss.t", "a list of values"},
       {"--set sweep.loss.t={from=1,to=2}", "count is missing", "from, to and count"},
       {"--set sweep.loss.t={from=0,to=2,count=3,scale=\\\"log\\\"}", "log scale", "not 0"}});
  EXPECT_FALSE(std::filesystem::exists(path("a")));
  EXPECT_FALSE(
      json_of("hessian --samples 100 --set sweep.loss.t=[1,2] --set loss.t=3").contains("points"));
}

TEST(Csv, TextCannotBecomeAFormulaOrAnotherCell) {
  EXPECT_EQ(csv_line({"=a", " @b", "-c", -1, "d,\"e\"", "f;=g", nullptr, Json({1, 2})}),
            "'=a,' @b,'-c,-1,\"d,\"\"e\"\"\",\"f;=g\",,\"[1,2]\"\n");
}

TEST(Grid, RangesOverEveryWholeNumberKeyAreRounded) {
  for (const std::string key :
       {"starts.overfit_count", "starts.underfit_steps", "spectrum.probes", "spectrum.products",
        "radius.directions", "fewshot.eigenvalues_every"}) {
    const Grid grid(with_settings({}, {"sweep." + key + "={from=2,to=9,count=3}"}),
                    command_named("train").keys + command_named("hessian").keys +
                        command_named("landscape").keys);
    EXPECT_EQ(grid.settings_at(1)[key].dump(), "6") << key;
  }
}

TEST_F(Program, AFileNamedLikeAKeywordIsNoInput) {
  for (const char* name : {"log", "random", "mixed"}) write(name, "");
  const nlohmann::json result = json_of(
      "hessian --samples 100 --set estimate.precision=mixed --set data.basis=random --set "
      "'sweep.loss.t={from=.1,to=1,count=2,scale=\"log\"}'");
  EXPECT_EQ(result["points"][1]["problem"]["t"][0], 1);
}

TEST_F(Program, EveryPointWarnsOfAnEmptyRow) {
  write("mu.csv", "3,1,2,3,4\n,,,,\n7,0,2,1,1\n");
  const nlohmann::json result =
      json_of("hessian --samples 1e4 --set data.means=mu.csv --set sweep.loss.t=[.5,1]");
  for (const nlohmann::json& point : result["points"])
    EXPECT_THAT(point["warnings"].dump(), testing::HasSubstr("mu.csv, line 2"));
}

TEST_F(Program, ASweepWhoseResultsCannotFitIsRefusedAtOnce) {
  const Outcome outcome =
      run("hessian --samples 100 --threads 1 --set 'sweep.loss.t={from=1,to=2,count=1e6}'",
          "ulimit -v 4000000 && OPENBLAS_NUM_THREADS=1 timeout 60");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr("split it"));
}

TEST_F(Program, AVeryLongDottedKeyIsRefused) {
  std::string key;
  for (int part = 0; part < 200'000; ++part) key += "a.";
  write("bare.toml", key + "b = 1");
  write("swept.toml", "[sweep]\n\"" + key + "b\" = [1]");
  expect_refusals("hessian",
                  {{"bare.toml", "dotted key", "64"}, {"swept.toml", "dotted key", "64"}});
}

}  // namespace
}  // namespace warmstart::test
