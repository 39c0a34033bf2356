// Runs that are stopped and taken up again must equal unbroken ones.
#include "host/run/job.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/jobs.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

class Resume : public Program {
 protected:
  /// Stops the job again and again, each time `stride` reports later and on another thread count.
  void expect_resumes(const std::string& command, const std::string& example,
                      const Settings& settings, int stride) {
    const Config config = with_settings(example_config(example), settings);
    FinishedRun finished =
        run_job(command_named(command), config, {path("whole"), false, true, {}}, on_threads(2));
    save_run(path("whole"), finished);
    finished.claim.reset();
    std::filesystem::remove_all(path("parts"));
    int stops = 0;
    for (bool done = false; !done;) {
      RunOptions options = on_threads(1 + stops % 3);
      int reports = 0;
      options.progress = [&](const std::string& /*stage*/, double /*share*/) {
        if (++reports > stride * (stops + 1)) throw Fatal("stopped");
      };
      try {
        FinishedRun finished =
            run_job(command_named(command), config, {path("parts"), true, false, {}}, options);
        save_run(path("parts"), finished);
        done = true;
      } catch (const Fatal&) {
        ++stops;
      }
    }
    EXPECT_GE(stops, 3) << command << " " << example;
    expect_same_run(path("parts"), path("whole"));
  }

  /// Sends the signal once there is a checkpoint. On one thread even a short job lasts until then.
  Outcome signalled(const std::string& arguments, const std::string& signal) {
    write("stop.sh",
          "\"$@\" & pid=$!\nwhile [ ! -e parts/checkpoint.bin ] && kill -0 $pid; do sleep 0.01; "
          "done\nkill -" +
              signal + " $pid\nwait $pid");
    return run(arguments + " --backend cpu --out parts --resume --checkpoint 0.1 --threads 1",
               "sh stop.sh");
  }
};

TEST_F(Resume, Hessians) {
  expect_resumes("hessian", "hessian",
                 {"estimate.samples=4e6", "estimate.terms=true", "estimate.closed_form=false"}, 1);
  expect_resumes("hessian", "two-modes", {"stop.relative=2e-3"}, 1);
  expect_resumes("hessian", "two-modes", {"loss.t=10", "estimate.samples=1e5"}, 1);
}

TEST_F(Resume, MatrixFreeSpectra) {
  expect_resumes("hessian", "hessian",
                 {"estimate.method=matrix-free", "estimate.samples=500", "model.free=all"}, 20);
}

TEST_F(Resume, WaysToTune) {
  expect_resumes("train", "train",
                 {"estimate.samples=256", "source.subspaces.count=2", "model.subspaces.count=2",
                  "target.count=4", "target.basis.noise=0", "target.basis.angle=10",
                  "pretrain.steps=2", "fewshot.steps=40", "fewshot.rank=1", "fewshot.anchor=0.01",
                  "fewshot.frozen_subspaces=[0]", "fewshot.early_stopping=true"},
                 3);
}

TEST_F(Resume, Training) {
  expect_resumes("train", "train",
                 {"estimate.samples=256", "pretrain.steps=40", "fewshot.steps=20", "starts.count=2",
                  "starts.underfit_steps=3", "sample.count=8", "sample.steps=5"},
                 3);
}

TEST_F(Resume, UnionsAndFeatures) {
  expect_resumes("hessian", "union", {"estimate.samples=1e6", "model.free=['basis', 'weights']"},
                 1);
  expect_resumes(
      "train", "union-recovery",
      {"target.subspaces.0.count=3", "loss.t=0.1", "estimate.samples=256", "fewshot.steps=20",
       "fewshot.free=['basis', 'factors', 'weights']", "starts.count=2", "sample.steps=5"},
      3);
  expect_resumes("hessian", "features-spectrum", {"model.width=64", "estimate.samples=3e5"}, 1);
  for (const std::string optimizer : {"gd", "adam"}) {
    expect_resumes("train", "features-memorization",
                   {"target.count=9", "model.width=32", "estimate.samples=2000",
                    "fewshot.steps=200", "fewshot.step_size=0.1", "fewshot.optimizer=" + optimizer},
                   1);
  }
}

TEST_F(Resume, ControlledRuns) {
  const auto controlled = [](Settings settings) {
    settings.insert(settings.end(), {"estimate.control=true", "loss.t=[0.02, 2]"});
    return settings;
  };
  expect_resumes("hessian", "two-modes",
                 controlled({"stop.relative=1e-3", "estimate.closed_form=false"}), 1);
  expect_resumes("hessian", "hessian",
                 controlled({"estimate.method=matrix-free", "estimate.samples=500"}), 20);
  expect_resumes("train", "train",
                 controlled({"estimate.samples=256", "pretrain.steps=40", "fewshot.steps=20"}), 3);
}

TEST_F(Resume, OptimizersAndWhatTheyRecord) {
  expect_resumes("train", "train",
                 {"estimate.samples=256", "pretrain.steps=20", "pretrain.optimizer=momentum",
                  "pretrain.weight_decay=0.01", "fewshot.steps=20", "fewshot.optimizer=adam",
                  "fewshot.keep_every=3", "fewshot.target_error=0.1", "fewshot.eigenvalues_every=7",
                  "spectrum.count=2"},
                 3);
}

TEST_F(Resume, FineTuning) {
  expect_resumes("finetune", "finetune-relu",
                 {"task.repeats=2", "task.count=[4, 9]", "network.width=4200", "pretrain.count=20",
                  "pretrain.steps=300", "descent.steps=300", "estimate.samples=100"},
                 1);
  expect_resumes(
      "finetune", "finetune-frozen",
      {"task.repeats=1", "network.init=gaussian", "pretrain.steps=500", "descent.method=flow"}, 1);
  expect_resumes("finetune", "finetune", {"task.repeats=24", "descent.steps=100"}, 1);
}

TEST_F(Resume, Sweeps) {
  expect_resumes("hessian", "two-modes",
                 {"estimate.samples=1e4", "sweep.loss.t=[-1, 0.5, 1, 2, 3]"}, 1);
  expect_resumes("train", "train",
                 {"estimate.samples=256", "pretrain.steps=9", "sweep.fewshot.steps=[3, 6, 9]"}, 2);
  expect_resumes("landscape", "landscape",
                 {"estimate.method=direct", "estimate.samples=100", "estimate.control=false",
                  "scan.x.count=3", "scan.y.count=2", "radius.directions=1", "radius.steps=1",
                  "radius.reach=0.01", "radius.search=false", "sweep.loss.t=[1, 2, 3]"},
                 4);
}

/// A kill leaves the last checkpoint. The other two signals share a handler, which writes a new
/// one.
TEST_F(Resume, EachCommandSurvivesAKillAndAnInterrupt) {
  for (int jobs = 0;
       const std::string job :
       {"hessian --samples 4e6",
        "train --samples 1e5 --set pretrain.steps=100 --set fewshot.steps=20",
        "finetune --set network.kind=relu --set task.repeats=2 --set network.width=256",
        "hessian --samples 4e5 --set sweep.loss.t={from=0.1,to=2,count=8}"}) {
    SCOPED_TRACE(job);
    ASSERT_EQ(run(job + " --backend cpu --out whole --force").status, 0);
    std::filesystem::remove_all(path("parts"));
    for (const auto& [signal, status] :
         {std::pair{"KILL", 137}, {++jobs % 2 == 0 ? "INT" : "TERM", 130}}) {
      std::filesystem::remove_all(path("parts"));
      EXPECT_EQ(signalled(job, signal).status, status);
      EXPECT_THAT(run(job + " --out parts").err, testing::HasSubstr("add --resume"));
      EXPECT_EQ(run(job + " --backend cpu --out parts --resume --threads 3").status, 0);
      expect_same_run(path("parts"), path("whole"));
    }
  }
}

TEST_F(Resume, OtherSettingsAndDamageAreRefusedByName) {
  write("mu.csv", "1,0,0,0,0\n0,1,0,0,0\n");
  const std::string job = "hessian --samples 1e11 --set data.means=mu.csv";
  ASSERT_EQ(signalled(job, "TERM").status, 130);
  const std::string whole = contents(path("parts/checkpoint.bin"));
  expect_refusals("", {{"train --out parts --resume", "(the command) is train", "--force"}});
  expect_refusals(job + " --out parts --resume",
                  {{"--set loss.t=0.7", "loss.t is 0.7, and was 0.5", "--force"}});
  write("mu.csv", "1,0,0,0,0\n0,2,0,0,0\n");
  expect_refusals(job + " --out parts --resume",
                  {{"", "data.means is a file with checksum", "change it back"}});
  EXPECT_TRUE(contents(path("parts/checkpoint.bin")) == whole);

  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& bytes :
       {flipped, whole.substr(0, whole.size() - 1), whole.substr(0, 24), std::string()}) {
    write("parts/checkpoint.bin", bytes);
    expect_refusals(job + " --out parts --resume", {{"", "checkpoint.bin is damaged", "--force"}});
  }
  write("parts/checkpoint.bin", "warmstart checkpoint 3\nanything");
  expect_refusals(job + " --out parts --resume", {{"", "format 3", "later release"}});
}

TEST_F(Resume, AFullDiskLeavesTheLastCheckpointWhole) {
  const std::string job = "hessian --samples 1e11";
  ASSERT_EQ(signalled(job, "TERM").status, 130);
  const std::string whole = contents(path("parts/checkpoint.bin"));
  const Outcome full =
      run(job + " --backend cpu --out parts --resume --checkpoint 0", "ulimit -f 4 &&");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, testing::HasSubstr("cannot write parts/checkpoint.bin"));
  EXPECT_TRUE(contents(path("parts/checkpoint.bin")) == whole);
}

TEST_F(Resume, AFinishedRunIsGivenBackAndNeverReplaced) {
  const std::string job = "hessian --samples 1e3 --out a --resume --json";
  const std::string first = run(job).out;
  EXPECT_EQ(run(job).out, first);  // with the same time
  expect_refusals(job, {{"--seed 1", "finished run whose settings differ", "--force"}});
  EXPECT_EQ(contents(path("a/result.json")), first);
}

TEST_F(Resume, FinishedStepsAndPointsAreNotRepeated) {
  const Settings few{"estimate.samples=256", "pretrain.steps=20", "fewshot.steps=20"};
  const Config training = with_settings(example_config("train"), few);
  for (const Config& config : {training, with_settings(training, {"sweep.loss.t=[1, 2, 3, 4]"})}) {
    const std::string whole_job = config.root.contains("sweep") ? "sweep" : "training";
    double least = 1;
    RunOptions options = on_threads(2);
    const auto resume = [&] {
      run_job(command_named("train"), config, {path(whole_job), true, false, {}}, options);
    };
    options.progress = [&](const std::string& stage, double share) {
      if (stage.starts_with(whole_job) && share > 0.7) throw Fatal("stopped");
    };
    EXPECT_THROW(resume(), Fatal);
    options.progress = [&](const std::string& stage, double share) {
      if (stage.starts_with(whole_job)) least = std::min(least, share);
    };
    resume();
    EXPECT_THAT(least, testing::AllOf(testing::Gt(0.5), testing::Lt(1))) << whole_job;
  }
}

/// Changes the numbers in one entry of a checkpoint.
void spoil(const std::filesystem::path& file, const std::string& entry) {
  const Entries settings = checkpoint_settings(file);
  Checkpoint saved = read_checkpoint(file, settings);
  Vector values;
  Archive::from(saved.state)(entry, values);
  values *= 1.5;
  Archive::into(saved.state)(entry, values);
  write_checkpoint(file, settings, saved.state, saved.format);
}

TEST_F(Resume, CheckpointsOfFormatOneGoOnWithTheirOwnEstimator) {
  struct Saved {
    const char *folder, *command, *pointer;
    double unbroken;   // what the release that saved it gives
    double share;      // far below the sampling error, and above another processor's rounding
    const char* work;  // an entry that holds some of the work done
  };
  for (const Saved& saved :
       {Saved{"train", "train", "/fewshot/loss/value", 2.2591744785598867e-05, 1e-9,
              "1.stepper.point"},
        {"finetune", "finetune", "/curve/0/simulated/risk/value", 0.1262582012081009, 1e-9,
         "0.curve.points.0.means.0.mean"},
        {"default", "hessian", "/smallest/value", 45.86803231350402, 1e-5, "0.sums.sums"},
        {"control", "hessian", "/smallest/value", 45.67876920166423, 1e-7, "0.sums.sums"}}) {
    const auto relative_miss = [&](bool spoilt) {
      std::filesystem::remove_all(path("a"));
      std::filesystem::copy(data_file("checkpoints-1") / saved.folder, path("a"));
      if (spoilt) spoil(path("a") / kCheckpointFile, saved.work);
      const Json result = json_of(fmt::format("{} a/job.toml --resume --out a", saved.command));
      return std::abs(number(result.at(Json::json_pointer(saved.pointer))) / saved.unbroken - 1);
    };
    EXPECT_LE(relative_miss(false), saved.share) << saved.folder;
    // A run that did the saved work again would not feel this.
    EXPECT_GT(relative_miss(true), 100 * saved.share) << saved.folder;
  }
}

TEST_F(Resume, ASweepOfFormatOneKeepsItsFinishedPoint) {
  std::filesystem::copy(data_file("checkpoints-1/hessian"), path("a"));
  const std::filesystem::path file = path("a") / kCheckpointFile;
  const Checkpoint saved = read_checkpoint(file, checkpoint_settings(file));
  Json first;
  Archive::from(saved.state)("0.points.0", first);
  const Json points = json_of("hessian a/job.toml --resume --out a")["points"];
  EXPECT_EQ(number(points.at(0), "seconds"), number(first, "seconds"));
  // What the release that saved it gives.
  EXPECT_NEAR(number(points.at(1), "smallest.value") / 0.06084391187154327, 1, 1e-9);
}

TEST_F(Resume, ACheckpointOfFormatOneKeepsItsReadingOfAnAmbiguousTable) {
  write("x.csv", "0,1\n5,7\n9,4\n");
  write("job.toml",
        "data.points = 'x.csv'\nmodel = { basis = 1, means = [1] }\nestimate.samples = 100");
  expect_refusals("hessian job.toml --out a --resume", {{"", "column names or data", "header"}});
  begin_in_format_1("hessian", path("job.toml"), path("a"));
  EXPECT_EQ(json_of("hessian job.toml --out a --resume")["problem"]["points"], 3);
}

TEST(Archive, AMissingValueKeepsItsDefaultOnlyIfAsked) {
  Entries entries;
  Vector saved{{1, 2}};
  Archive::into(entries).if_present("old", saved);
  Archive archive = Archive::from(entries);
  Vector found;
  std::optional<double> added = 7;
  archive.if_present("old", found);
  archive.if_present("ol", added);
  EXPECT_TRUE(near(found, saved, 0));
  EXPECT_EQ(added, 7);
  EXPECT_THROW(archive("ol", added), std::invalid_argument);
}

}  // namespace
}  // namespace warmstart::test
