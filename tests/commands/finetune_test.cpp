// `finetune` and its claims, run as a user runs them.
#include "host/run/job.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

using testing::HasSubstr;

TEST_F(Program, AReluRunSavesWhatRepeatsAndContinuesIt) {
  write("x.csv", "1,0\n0,1\n1,0\n");
  write("a.toml",
        "[task]\ninputs='x.csv'\nsource=[1, 0.5]\ntarget=[1, "
        "0.7]\n[network]\nkind='relu'\nwidth=500\n[descent]\nsteps=100\n"
        "[pretrain]\ninputs='gaussian'");
  nlohmann::json first = json_of("finetune a.toml --out a");
  EXPECT_THAT(first["warnings"].dump(), HasSubstr("duplicate directions in rows 1 and 3"));
  EXPECT_TRUE(near(saved("a/outputs.npy"), Vector{{1, 0.7, 1}}, 1e-5));
  EXPECT_TRUE(near(saved("a/ntk.npy"), Matrix{{0.5, 0, 0.5}, {0, 0.5, 0}, {0.5, 0, 0.5}}, 0));
  const Matrix hidden = (saved("x.csv") * saved("a/weights.npy").transpose()).cwiseMax(0);
  EXPECT_TRUE(near(hidden * saved("a/signs.npy") / std::sqrt(500), saved("a/outputs.npy"), 1e-6));
  EXPECT_EQ(std::ranges::count(contents(path("a/history.csv")), '\n'), 1 + 2 * 101);
  first["files"].clear();
  EXPECT_EQ(json_of("finetune a/config.toml"), first);

  write("b.toml",
        "[task]\ninputs='x.csv'\nlabels=[1, 0, "
        "2]\n[network]\nkind='relu'\nweights='a/weights.npy'\nsigns='a/signs.npy'");
  const nlohmann::json next = json_of("finetune b.toml --out b");
  EXPECT_TRUE(next["simulated"]["risk"].is_null());
  EXPECT_NEAR(next["theory"]["unfittable"], std::sqrt(0.5), 1e-12);
  EXPECT_TRUE(near(saved("b/outputs.npy"), Vector{{1.5, 0, 1.5}}, 1e-4));
  EXPECT_THAT(run("finetune b.toml").out, HasSubstr("residual at the end"));
}

TEST_F(Program, PretrainingTakesGaussianInputsOnlyIfAsked) {
  write("a.toml",
        "[task]\ninputs=[[2, 0], [2, 0], [2, 0], [2, 0]]\ncount=1\nsource=[1, 0]\ntarget=[1, 1]\n"
        "[network]\nkind='relu'\nwidth=64");
  expect_refusals(
      "finetune a.toml",
      {{"", "leaves 3 of the rows", "pretrain.inputs = \"gaussian\""},
       {"--set task.covariance=[[1,0],[0,1]]", "leaves 3 of the rows", "pretrain.inputs"},
       {"--set pretrain.count=4", "pretraining needs 4", "pretrain.count"},
       {"--set network.kind=deep-linear --set network.init=gaussian --set pretrain.count=4",
        "pretraining needs 4", "pretrain.inputs"}});
  const nlohmann::json real = json_of("finetune a.toml --set pretrain.count=2 --out a");
  EXPECT_EQ(real["pretrain"],
            json_of("finetune a.toml --set pretrain.inputs=[[2,0],[2,0]]")["pretrain"]);
  expect_refusals("finetune a/config.toml",
                  {{"--set task.count=3", "leaves 1 of the rows", "gaussian"}});
  EXPECT_NE(real["pretrain"],
            json_of("finetune a/config.toml --set pretrain.inputs=gaussian")["pretrain"]);
}

TEST_F(Program, SettingsThatAnEarlierReleaseSavedKeepTheirGaussianInputs) {
  write("config.toml",
        "descent={step_size='auto', steps=10}\nestimate={precision='auto', samples=10000, seed=0}\n"
        "network={init_scale=0.1, kind='relu', scratch=true, width=64}\n"
        "pretrain={count=200, step_size='auto', steps=10}\n"
        "[task]\ninputs=[[1, 0], [0, 1]]\nnoise=0.0\nnormalize=false\nrepeats=1\nseed=0\n"
        "source=[1, 0]\ntarget=[1, 1]");
  const nlohmann::json result = json_of("finetune config.toml --out a");
  EXPECT_THAT(result["warnings"].dump(), HasSubstr("pretraining takes Gaussian inputs"));
  EXPECT_THAT(contents(path("a/config.toml")), HasSubstr("inputs = 'gaussian'"));
  EXPECT_EQ(json_of("finetune a/config.toml")["simulated"], result["simulated"]);
}

TEST_F(Program, AReluRepeatOfAnEarlierReleaseGoesOnFromItsSavedResults) {
  const std::filesystem::path saved = data_file("checkpoints-1") / "finetune";
  std::filesystem::copy(saved, path("a"));
  RunOptions options = on_threads(1);
  options.progress = [](const std::string& /*stage*/, double /*share*/) { throw Fatal("stopped"); };
  EXPECT_THROW(run_job(command_named("finetune"), read_config(saved / "job.toml"),
                       {path("a"), true, false, {}}, options),
               Fatal);
  EXPECT_THAT(contents(path("a/checkpoint.bin")), HasSubstr("stage8.scratch.risk_stderr"));
  const nlohmann::json resumed = json_of("finetune a/job.toml --resume --out a")["curve"][1];
  const nlohmann::json whole = json_of("finetune a/job.toml")["curve"][1];
  for (const auto& part : {"simulated", "scratch", "theory", "kernel", "movement", "pretrain"}) {
    for (const auto& figure : whole[part].items()) {
      const double wanted = figure.value()["value"];
      EXPECT_NEAR(resumed.at(part).at(figure.key())["value"], wanted, 1e-9 * std::abs(wanted))
          << part << "." << figure.key();
    }
  }
}

TEST_F(Program, AFigureAboveItsBoundIsMarked) {
  int above = 0;
  for (const char* steps : {"2", "2000"}) {
    const std::string job = fmt::format(
        "finetune --set network.kind=relu --set network.width=16 --set task.repeats=1 --set "
        "task.count=20 --set pretrain.steps=5 --set estimate.samples=50 --set descent.steps={}",
        steps);
    const nlohmann::json movement = json_of(job)["movement"];
    const bool passed = movement["total"] > movement["total_bound"];
    above += passed ? 1 : 0;
    EXPECT_THAT(run(job).out, testing::ContainsRegex(fmt::format("all weights +[0-9.]+ +{} [0-9]",
                                                                 passed ? "above" : "<=")));
  }
  EXPECT_EQ(above, 1);
}

TEST_F(Program, EveryKindOfLinearRunPrintsAndRepeats) {
  for (const std::string settings :
       {"", "--set network.kind=deep-linear",
        "--set network.kind=deep-linear --set network.depth=inf",
        "--set network.kind=deep-linear --set network.init=gaussian --set pretrain.steps=9"}) {
    const Outcome outcome = run("finetune --set descent.steps=10 --out a --force " + settings);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("Mean risk over 8 repeats"));
    EXPECT_THAT(contents(path("a/curve.csv")), HasSubstr("\n20,theory.risk,"));
    nlohmann::json first = nlohmann::json::parse(contents(path("a/result.json")));
    first.erase("seconds");
    first["files"].clear();
    EXPECT_EQ(json_of("finetune a/config.toml"), first);
  }
}

TEST_F(Program, ATeacherIsFittedToLabelledData) {
  // Once centred, class 7 lies at (1, +-1) and class 3 at (-1, +-1).
  write("x.csv", "30,0\n30,20\n10,0\n10,20\n99,99\n");
  write("y.csv", "7\n7\n3\n3\n5\n");
  write("a.toml",
        "[task]\ninputs=[[1, 1]]\ntarget=0\nsource={fit='x.csv', labels='y.csv', classes=[7, 3], "
        "divide=10, center=true}");
  json_of("finetune a.toml --out a");
  EXPECT_TRUE(near(saved("a/input.task.source.npy"), Vector{{1, 0}}, 1e-14));
}

TEST_F(Program, FinetuneRefusesBadInputWithARemedy) {
  write("a.toml", "[task]\ninputs=[[1, 0], [1, 0]]\nsource=[0, 1]\ntarget=[1, 1]");
  expect_refusals(
      "finetune a.toml",
      {{"--set task.source=[1,2,3]", "task.source", "make them agree"},
       {"--set task.labels=[1]", "task.labels has 1", "each of the 2 rows"},
       {"--set task.count=3", "task.count", "at most 2"},
       {"--set task.covariance=[[1,2],[2,1]]", "eigenvalue -1", "positive semidefinite"},
       {"--set task.covariance=[[1,0],[1,1]]", "not symmetric", "give"},
       {"--set task.source={scale=1} --set task.target={scale=1}", "other teacher", "outright"},
       {"--set task.target=1e200", "task.target", "rescale"},
       {"--set task.inputs={dim=2}", "task.count is missing", "learning curve"},
       {"--set descent.step_size=1", "diverges", "below 2 / |X|^2 = 1"},
       {"--set descent.step_size=0", "step_size", "above 0"},
       {"--set network.depth=7", "network.kind is missing", "\"deep-linear\""},
       {"--set network.knd=relu", "network.knd", "did you mean kind"}});
  expect_refusals("finetune a.toml --set network.kind=deep-linear",
                  {{"--set task.source=0", "source is zero", "network.kind = \"linear\""},
                   {"--set network.depth=inf", "undefined", "finite network.depth"},
                   {"--set network.depth=2.5", "network.depth", "whole number"},
                   {"--set network.frozen=3", "network.frozen", "fewer layers"},
                   {"--set network.width=1e7", "GB of memory", "network.width"},
                   {"--set descent.step_size=9", "diverges", "\"auto\""}});
  expect_refusals(
      "finetune a.toml --set network.kind=relu --set network.width=64 --set "
      "pretrain.inputs=gaussian",
      {{"--set descent.step_size=1e4", "descent.step_size", "diverges; lower"},
       {"--set pretrain.step_size=1e4", "pretrain.step_size", "diverges; lower"},
       {"--set network.weights=[[1,2]]", "network.signs is missing", "+1 or -1"},
       {"--set network.weights=[[1,2,3]] --set network.signs=[1]", "3 columns", "dimension 2"},
       {"--set network.init_scale=0", "init_scale", "above 0"}});
}

TEST_F(Program, TheFinetuningClaimsGetTheirKnownVerdicts) {
  const Outcome outcome = run("claims finetuning --json");
  const nlohmann::json claims = nlohmann::json::parse(outcome.out)["claims"];
  const std::vector<std::string> verdicts{"holds",
                                          "holds",
                                          "fails for c = 1",
                                          "holds",
                                          "holds if the flow converges",
                                          "holds for alpha > 0 only",
                                          "fails as proved; with the cross term it holds",
                                          "holds if the layers are balanced",
                                          "holds;",
                                          "holds",
                                          "holds",
                                          "holds, and is tight",
                                          "holds,",
                                          "holds; the sharp constant is 2",
                                          "holds only after good pretraining",
                                          "fails as a threshold"};
  ASSERT_EQ(claims.size(), verdicts.size());
  for (std::size_t i = 0; i < verdicts.size(); ++i)
    EXPECT_THAT(claims[i]["verdict"], testing::StartsWith(verdicts[i]));
  const std::array example{0.00500, 0.00259, 0.00518};  // worked by hand
  for (int i = 0; i < 3; ++i) EXPECT_NEAR(claims[6]["figures"][i]["value"], example.at(i), 5e-6);
}

}  // namespace
}  // namespace warmstart::test
