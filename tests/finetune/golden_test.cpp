// Every case of data/finetuning.json, whose values come from NumPy and SciPy by two routes each.
#include "host/finetune/networks.hpp"
#include "host/finetune/ntk.hpp"
#include "host/finetune/relu.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/experiments.hpp"

namespace warmstart::test {
namespace {

struct Case {
  Json inputs, expected;
  double tolerance;

  [[nodiscard]] Matrix in(const char* key) const { return matrix_of(inputs.at(key)); }

  void expect(const Matrix& found, const Json& wanted, double at_least = 0) const {
    const Matrix values = matrix_of(wanted);
    ASSERT_EQ(std::pair(found.rows(), found.cols()), std::pair(values.rows(), values.cols()));
    EXPECT_TRUE(((found - values).array().abs() <=
                 std::max(tolerance, at_least) * (1 + values.array().abs()))
                    .all())
        << found.transpose() << "\nagainst " << wanted;
  }

  /// Runs the case as a user's file.
  [[nodiscard]] Json run(Settings settings) const {
    const std::pair<const char*, const char*> keys[] = {
        {"X", "task.inputs"},       {"y", "task.labels"},         {"theta_S", "task.source"},
        {"theta_T", "task.target"}, {"Sigma", "task.covariance"}, {"eta", "descent.step_size"},
        {"steps", "descent.steps"}, {"depth", "network.depth"},   {"frozen", "network.frozen"}};
    for (const auto& [name, key] : keys) {
      if (inputs.contains(name)) settings.push_back(fmt::format("{}={}", key, inputs[name].dump()));
    }
    return finetuned(settings);
  }
};

void each_case(const std::string& kind, int count, const std::function<void(const Case&)>& check) {
  const Json file = Json::parse(contents(data_file("finetuning.json")));
  ASSERT_EQ(file["cases"].size(), 14);
  for (const Json& entry : file["cases"]) {
    if (entry["kind"] != kind) continue;
    SCOPED_TRACE(entry["id"].get<std::string>());
    check({entry["inputs"], entry["expected"], entry["tolerance"]});
    --count;
  }
  EXPECT_EQ(count, 0);
}

constexpr const char* kDeep = "network.kind=deep-linear";

TEST(FinetuneGolden, Linear) {
  each_case("linear", 3, [](const Case& c) {
    const Json result = c.run({});
    c.expect(matrix_of(result["simulated"]["predictor"]), c.expected["beta_after_steps"]);
    c.expect(matrix_of(result["theory"]["predictor"]), c.expected["beta_limit"]);
    c.expect(matrix_of(result["theory"]["risk"]), c.expected["risk"]);
    c.expect(matrix_of(result["bounds"]["covariance_error"]), c.expected["cov_error"]);
    c.expect(matrix_of(result["bounds"]["by_rank"]), c.expected["bound"]);
  });
}

TEST(FinetuneGolden, DeepLimits) {
  each_case("deep_limit", 3, [](const Case& c) {
    for (std::size_t i = 0; i < c.inputs["depths"].size(); ++i) {
      const Json result =
          c.run({kDeep, "network.depth=" + c.inputs["depths"][i].dump(), "descent.steps=0"});
      c.expect(matrix_of(result["theory"]["predictor"]), c.expected["beta"][i]);
      c.expect(matrix_of(result["theory"]["risk"]), c.expected["risk"][i]);
      EXPECT_EQ(result["simulated"].is_null(), c.inputs["depths"][i] == "inf");
    }
  });
}

TEST(FinetuneGolden, FlowAtFiniteTimes) {
  each_case("deep_flow", 2, [](const Case& c) {
    for (std::size_t i = 0; i < c.inputs["times"].size(); ++i) {
      const Json result = c.run({kDeep, "descent.method=flow", "descent.steps=1",
                                 "descent.step_size=" + c.inputs["times"][i].dump()});
      c.expect(matrix_of(result["simulated"]["predictor"]), c.expected["beta"][i]);
    }
  });
}

TEST(FinetuneGolden, DeepDescentByEachMethod) {
  each_case("deep_gd", 1, [](const Case& c) {
    for (const char* method : {"descent.method=layers", "descent.method=recursion"}) {
      c.expect(matrix_of(c.run({kDeep, "network.depth=3", method})["simulated"]["predictor"]),
               c.expected["beta"]);
    }
    std::vector<Matrix> layers;
    for (const Json& layer : c.inputs["W"]) layers.push_back(matrix_of(layer));
    const auto network = finetune::layered_network(layers, 0);
    const finetune::Sample sample{c.in("X"), c.in("y")};
    finetune::Trajectory path(*network, sample);
    for (int step = 0; step < c.inputs["steps"]; ++step) path.step(c.inputs["eta"]);
    c.expect(path.predictor(), c.expected["beta"]);
  });
}

TEST(FinetuneGolden, FrozenLayers) {
  each_case("frozen", 2, [](const Case& c) {
    const Json result = c.run({kDeep, "descent.steps=5000"});
    c.expect(matrix_of(result["theory"]["scale"]), c.expected["scale"]);
    c.expect(matrix_of(result["theory"]["risk"]), c.expected["risk"]);
    for (const char* side : {"theory", "simulated"})
      c.expect(matrix_of(result[side]["predictor"]), c.expected["beta"]);
  });
}

TEST(FinetuneGolden, InfiniteKernelAndItsForecast) {
  each_case("ntk_gram", 1, [](const Case& c) {
    c.expect(finetune::infinite_kernel(c.in("X"), 2), c.expected["H"]);
  });
  each_case("ntk_predict", 1, [](const Case& c) {
    const auto forecast =
        finetune::Kernel(c.in("X"), 2).forecast(c.in("X") * (c.in("theta_T") - c.in("theta_S")));
    c.expect(matrix_of(forecast.smallest), c.expected["lambda_min"]);
    c.expect(matrix_of(forecast.complexity), c.expected["complexity"]);
    for (int step = 0; step <= c.inputs["steps"]; ++step) {
      c.expect(matrix_of(forecast.residual(c.inputs["eta"], step)),
               c.expected["residual_norms"][step]);
    }
  });
}

TEST_P(EveryBackend, GoldenReluDescent) {
  each_case("relu_gd", 1, [&](const Case& c) {
    for (const bool in_double : {true, false}) {
      const double rounding = in_double ? 0 : 1e-6;
      const finetune::Sample sample{c.in("X"), c.in("y")};
      Matrix weights = c.in("W");
      finetune::Relu network(backend(), {weights, c.in("a")}, sample, in_double);
      std::size_t step = 0;
      const auto check = [&](const Vector& outputs) {
        c.expect(outputs, c.expected["outputs"].at(step++), rounding);
      };
      check(network.outputs());
      network.descend(c.inputs["eta"], c.inputs["steps"], check);
      EXPECT_EQ(step, c.expected["outputs"].size());
      network.add_moves(weights);
      c.expect(weights, c.expected["W_final"], rounding);
      c.expect(network.kernel(), c.expected["H_final"]);
    }
  });
}

}  // namespace
}  // namespace warmstart::test
