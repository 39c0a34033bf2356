#include "host/commands/hessian/network.hpp"

#include <sstream>

#include "host/bad_input.hpp"
#include "host/commands/hessian/command.hpp"
#include "host/commands/spectrum.hpp"
#include "host/models/network/hessian.hpp"
#include "host/numerics/random.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/run_folder.hpp"

namespace warmstart {
namespace {

constexpr std::uint64_t kNetworkBatches = 64;
constexpr std::uint64_t kNetworkBatchesUnderRules = 4096;

/// Products are costly, and with many parameters few probes give a good trace and density.
constexpr SpectrumOptions kNetworkSpectrum{.count = 1, .probes = 2, .list_ends = true};

EstimateOptions read_network_estimate(Config& config) {
  Section root(
      config.root, "",
      {key::table("estimate", {key::whole("samples"), key::whole("seed"), "method", "terms"}),
       stop_table(), spectrum_table(), "network"});
  EstimateOptions estimate;
  estimate.stop = read_stopping(root);
  Section table = root.child("estimate");
  estimate.samples =
      table.whole("samples", estimate.stop.any() ? kNetworkBatchesUnderRules : kNetworkBatches);
  // These settings are what a resumed run must match, so a default would shut out older runs.
  const Method method = table.has("method") ? table.choice("method", Method::kAuto) : Method::kAuto;
  if (method != Method::kAuto && method != Method::kMatrixFree)
    throw table.wrong("method", R"("matrix-free" for a network)");
  estimate.terms = table.has("terms") && table.flag("terms", false);
  estimate.seed = table.whole("seed", estimate.seed);
  root.child("spectrum");
  estimate.spectrum = read_spectrum(root, kNetworkSpectrum);
  return estimate;
}

/// Two numbers that identify the loss function, whose code, data and frozen weights we cannot see.
/// The Hessian product reveals a penalty that is 0 at these weights.
Eigen::Array2d loss_and_product(Network& network, const EstimateOptions& estimate) {
  const std::uint64_t count = std::clamp<std::uint64_t>(estimate.samples, 1, kNetworkBatches);
  const Pass pass = network.product(network.upload(random_signs(network.size, 0, 0).normalized()),
                                    {estimate.seed, 0, count}, HessianTerm::kWhole, false);
  return {pass.loss(), pass.mean.norm()};
}

/// Empty if the folder has no run of a network.
std::string saved_mark(const std::filesystem::path& folder) try {
  if (std::filesystem::exists(folder / kCheckpointFile))
    return checkpoint_settings(folder / kCheckpointFile)["network.batches"];
  return read_config(folder / kConfigFile).root["network"]["batches"].value_or(std::string());
} catch (const std::invalid_argument&) {
  return "";  // the job refuses a damaged folder
}

/// Those numbers as text, or `saved` if they differ from it only by rounding. A GPU may sum in
/// another order each time, so repeats measure how much they vary.
std::string mark_of_loss(Network& network, const EstimateOptions& estimate,
                         const std::string& saved) {
  const Eigen::Array2d now = loss_and_product(network, estimate);
  std::string mark = fmt::format("loss {:.5g} and product {:.5g}", now(0), now(1));
  Eigen::Array2d before;
  std::string word;
  std::istringstream words(saved);
  if (mark == saved || !(words >> word >> before(0) >> word >> word >> before(1))) return mark;
  constexpr double kJitterMargin = 8;
  constexpr double kEpsilons = 16;        // of float32 at most
  constexpr double kMostRounding = 0.01;  // relative
  Eigen::Array2d jitter = Eigen::Array2d::Zero();
  for (int replay = 0; replay < 3; ++replay)
    jitter = jitter.max((loss_and_product(network, estimate) - now).abs());
  const Eigen::Array2d half_digit = 5e-5 * Eigen::pow(10.0, before.abs().log10().floor());
  const Eigen::Array2d rounding =
      (kJitterMargin * jitter + kEpsilons * std::min(network.epsilon, 0x1p-23) * now.abs())
          .min(kMostRounding * now.abs());
  return ((now - before).abs() <= half_digit + rounding).all() ? saved : mark;
}

Json layers_json(const Network& network, const HessianResult& result) {
  Json layers = Json::array();
  Index first = 0;
  for (const Block& block : network.blocks) {
    const auto share = [&](const auto& vector) {
      return finite_json(vector.segment(first, block.size).squaredNorm() / vector.squaredNorm());
    };
    layers.push_back({{"name", block.name},
                      {"size", block.size},
                      {"gradient_share", share(result.gradient)},
                      {"lowest_share", share(result.lowest.vectors.row(0))},
                      {"highest_share", share(result.highest.vectors.row(0))}});
    first += block.size;
  }
  return layers;
}

}  // namespace

void attach_network(Config& config, std::shared_ptr<Network> network,
                    const std::filesystem::path& resumed) {
  for (const char* table : {"data", "model", "loss", "sweep"}) {
    if (config.root.contains(table))
      throw bad_input("a network takes no {} table, since its own loss draws the data; {}", table,
                      std::string_view(table) == "sweep" ? "call hessian in a loop" : "remove it");
  }
  const EstimateOptions estimate = read_network_estimate(config);
  const Vector point = network->download(network->weights());
  const std::uint32_t sum = io::Checksum().add(io::bytes_of(point.data(), point.size())).crc;
  config.root.insert_or_assign(
      "network",
      toml::table{{"framework", network->framework},
                  {"weights", fmt::format("{} with checksum {:08x}", point.size(), sum)},
                  {"batches",
                   mark_of_loss(*network, estimate, resumed.empty() ? "" : saved_mark(resumed))}});
  config.network = std::move(network);
}

FinishedRun run_network(Config config, const RunOptions& run) {
  if (!config.network) {
    throw bad_input(
        "these are the settings of a network's run; in Python, pass them to warmstart.hessian with "
        "the model that from_jax or from_torch makes");
  }
  const EstimateOptions estimate = read_network_estimate(config);
  const auto found =
      std::make_shared<NetworkHessian>(network_hessian(config.network, estimate, run));
  const Network& network = *config.network;
  Json result = hessian_json(found->result, estimate,
                             {{"backend", network.framework},
                              {"device", network.device},
                              {"autodiff_only", found->autodiff_only},
                              {"whole_data", found->whole_data},
                              {"layers", layers_json(network, found->result)}});
  // A network draws its own samples, and has no subspace.
  for (const char* name : {"sampler", "subspace_error"}) result.erase(name);
  for (std::size_t i = 0; i < found->terms.size(); ++i) {
    const HessianResult& term = found->terms[i];
    result[i == 0 ? "gauss_newton" : "rest"] = {{"smallest", to_json(term.hessian.smallest)},
                                                {"largest", to_json(term.largest)},
                                                {"verdict", name_of(term.hessian.verdict)}};
  }
  return {.result = std::move(result),
          .config = std::move(config),
          .files = [found](RunFolder& folder,
                           const Json& /*result*/) { add_hessian_files(found->result, folder); },
          .product = found->product};
}

}  // namespace warmstart
