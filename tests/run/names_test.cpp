// Reading a result by name. A misspelt optional name would only leave a gap in a report, so the
// names that the source reads are compared with those that runs write.
#include <regex>

#include "tests/support/jobs.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

TEST(Results, OnlyAnOptionalNameMayBeAbsent) {
  const Json result = Json::parse(R"({"loss": {"value": 2}, "held_out": null})");
  EXPECT_EQ(number(result, "loss.value"), 2);
  EXPECT_TRUE(required(result, "held_out.value").is_null());
  for (const char* name : {"los", "loss.valeu", "loss.value.low"}) {
    EXPECT_THAT([&] { number(result, name); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(name)));
    EXPECT_FALSE(has_value(result, name));
  }
}

/// Small runs that between them have every part of a result: a command and its file.
const std::vector<std::pair<std::string, std::string>> kEveryPart{
    {"hessian", R"(
      data = { dim = 3, means = [[1, 0], [-1, 0]] }
      model.free = 'all'
      estimate.terms = true
      stop.relative = 9)"},
    {"hessian", R"(
      data = { dim = 3, means = [[1, 0], [-1, 0]] }
      estimate = { samples = 64, method = 'matrix-free' }
      spectrum = {})"},
    {"hessian", R"(
      data = { dim = 4, means = [[0]], subspaces.count = 2 }
      estimate = { samples = 500, control = true }
      sweep.loss.t = [1, -1])"},
    {"hessian", R"(
      data = { dim = 2, latent_dim = 2, means = [[0, 0]] }
      model = { family = 'features', width = 8 }
      estimate.samples = 500)"},
    {"landscape", R"(
      data = { dim = 2, means = [[1], [-1]] }
      estimate.method = 'exact'
      radius = { directions = 1, steps = 2, tolerance = 0.1 }
      scan.x = { from = 0.5, to = 1, count = 2 }
      scan.y = { from = 0.5, to = 1, count = 2 })"},
    {"sample", R"(
      data = { dim = 3, means = [[2], [-2]], count = 9 }
      sample = { start = 'data', paths = 2, steps = 2, count = 8 })"},
    {"train", R"(
      source = { dim = 3, means = [[2], [-2]], count = 9 }
      target = { dim = 3, means = [[2], [-2]], count = 9 }
      estimate.samples = 500
      pretrain = { steps = 12, target_error = 9 }
      fewshot = { steps = 12, target_error = 9 }
      starts.count = 2
      spectrum = {}
      sample = { start = 'data', paths = 2, steps = 2, count = 8 })"},
    {"train", R"(
      source = { dim = 3, means = [[2], [-2]], count = 9 }
      target.count = 9
      estimate.samples = 500
      pretrain.steps = 2
      fewshot = { steps = 2, early_stopping = true }
      sample = { steps = 2, count = 8 })"},
    {"train", R"(
      source = { points = 'x.csv', held_out = 'x.csv' }
      target = { points = 'x.csv', held_out = 'x.csv' }
      model = { family = 'features', width = 8 }
      estimate.samples = 500
      pretrain.steps = 12
      fewshot.steps = 12)"},
    {"finetune", R"(
      task.inputs = { distribution = 'gaussian', dim = 4 }
      task.count = 3
      task.repeats = 2
      task.source = 'random'
      task.target.noise = 0.3)"},
    {"finetune", R"(
      task.inputs = { distribution = 'gaussian', dim = 4 }
      task.count = 3
      task.source = 'random'
      task.target.noise = 0.3
      network.kind = 'deep-linear'
      theory.depths = [2])"},
    {"finetune", R"(
      task.inputs = { distribution = 'gaussian', dim = 4 }
      task.count = 3
      task.source = 'random'
      task.target.noise = 0.3
      network = { kind = 'relu', width = 16 }
      pretrain.steps = 12
      descent.steps = 12)"},
    {"finetune", R"(
      task.inputs = { file = 'x.csv', labels = 'y.csv', classes = [0, 1] }
      task.held_out = { file = 'x.csv', labels = 'y.csv', classes = [0, 1] }
      pretrain.inputs = { file = 'x.csv', labels = 'y.csv', classes = [0, 1] })"},
    {"finetune", R"(
      task.inputs = 'x.csv'
      task.source = 'random'
      task.count = 2
      task.target = { fit = 'x.csv', labels = 'y.csv' })"},
    {"finetune", R"(
      pairs = { file = 'x.csv', labels = 'y.csv', count = 2, ranks = 2, repeats = 2 })"},
};

class ResultNames : public Program {
 protected:
  /// Each run also prints its summary and writes its report, which read the required names.
  void SetUp() override {
    Program::SetUp();
    write("x.csv",
          ".5,1.5,2.5\n-1,.5,.2\n.3,-2,1\n2,.1,-1\n.7,.9,-.4\n-.2,.3,.6\n.4,.4,1\n-1,-2,.1\n");
    write("y.csv", "0\n1\n2\n3\n0\n1\n2\n3\n");
    for (const auto& [command, settings] : kEveryPart) {
      write("job.toml", settings);
      const Outcome outcome = run(command + " job.toml --backend cpu --out a --force");
      ASSERT_EQ(outcome.status, 0) << settings << "\n" << outcome.err;
      gather(read_result(path("a")), "");
    }
  }

  /// Whether some run wrote this dotted name, at any depth.
  [[nodiscard]] bool written(const std::string& name) const {
    return std::ranges::any_of(
        names_, [&](const std::string& whole) { return whole.ends_with("." + name); });
  }

 private:
  void gather(const Json& json, const std::string& name) {
    names_.insert(name);
    if (!json.is_structured()) return;
    for (const auto& item : json.items())
      gather(item.value(), json.is_array() ? name : name + "." + item.key());
  }

  // These take a network, a descent that diverges, and the slow command.
  std::set<std::string> names_{".layers",
                               ".layers.size",
                               ".gauss_newton.smallest",
                               ".gauss_newton.largest",
                               ".rest.smallest",
                               ".rest.largest",
                               ".failure",
                               ".claims"};
};

TEST_F(ResultNames, EveryNameThatIsReadIsWrittenBySomeRun) {
  for (const Command& command : commands()) {
    for (const view::Field& field : command.view->fields) {
      // A sweep of `train` copies the shares of its starts into the phases.
      const std::size_t share = field.name.find(".share_");
      EXPECT_TRUE(written(share == std::string::npos ? field.name : field.name.substr(share + 1)))
          << field.name;
      for (const view::Companion& other : field.sweep.companions)
        EXPECT_TRUE(written(other.name)) << other.name;
    }
  }

  const std::regex read(
      R"re(\b(optional|has_value|cell|shown|add_point)\([^";]*?, "([a-z_.]*[a-z])"\))re");
  int seen = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(data_file("../../host"))) {
    if (!file.path().extension().string().ends_with("pp")) continue;
    const std::string source = contents(file);
    for (std::sregex_iterator found(source.begin(), source.end(), read), end; found != end;
         ++found, ++seen) {
      const std::string name = (*found)[2];
      EXPECT_TRUE(written(name)) << file << " reads " << name;
    }
  }
  EXPECT_GT(seen, 80);
}

TEST_F(Program, ResultsOfEarlierReleasesGiveWholeReports) {
  for (const auto& [folder, figure] : {std::pair{"format-1", "spectrum"},
                                       {"saved-models/29fba1e-mixture", "fewshot-loss"},
                                       {"saved-models/c09aebc-mixture", "fewshot-loss"},
                                       {"saved-models/c09aebc-features", "fewshot-loss"}}) {
    std::filesystem::remove_all(path("a"));
    std::filesystem::copy(data_file(folder), path("a"));
    const Outcome outcome = run("report a");
    EXPECT_EQ(outcome.status, 0) << folder << ": " << outcome.err;
    EXPECT_TRUE(std::filesystem::exists(path(fmt::format("a/report_files/{}.svg", figure))))
        << folder;
  }
}

}  // namespace
}  // namespace warmstart::test
