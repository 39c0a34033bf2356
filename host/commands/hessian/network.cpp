#include "host/commands/hessian/network.hpp"

#include <zlib.h>

#include "host/bad_input.hpp"
#include "host/commands/hessian/parts.hpp"
#include "host/commands/spectrum.hpp"
#include "host/models/network/hessian.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

constexpr std::uint64_t kNetworkBatches = 64;
constexpr std::uint64_t kNetworkBatchesUnderRules = 4096;

/// A product costs much, and with many parameters a probe shows more.
constexpr SpectrumOptions kNetworkSpectrum{.count = 1, .probes = 2, .list_ends = true};

EstimateOptions read_network_estimate(Config& config) {
  Section root(config.root, "",
               {key::table("estimate", {key::whole("samples"), key::whole("seed"), "method"}),
                stop_table(), spectrum_table(), "network"});
  EstimateOptions estimate;
  estimate.stop = read_stopping(root);
  Section table = root.child("estimate");
  estimate.samples =
      table.whole("samples", estimate.stop.any() ? kNetworkBatchesUnderRules : kNetworkBatches);
  const Method method = table.has("method") ? table.choice("method", Method::kAuto) : Method::kAuto;
  if (method != Method::kAuto && method != Method::kMatrixFree)
    throw table.wrong("method", R"("matrix-free" for a network)");
  estimate.seed = table.whole("seed", estimate.seed);
  root.child("spectrum");
  estimate.spectrum = read_spectrum(root, kNetworkSpectrum);
  return estimate;
}

/// The loss, the data and the frozen weights show only through what they give. A penalty on moving
/// from these weights shows in a product alone. A GPU may not repeat any more digits.
std::string mark_of_loss(Network& network, const EstimateOptions& estimate) {
  const std::uint64_t count = std::clamp<std::uint64_t>(estimate.samples, 1, kNetworkBatches);
  network.aim(random_signs(network.point.size(), 0, 0).normalized());
  double loss = 0;
  for (std::uint64_t i = 0; i < count; ++i)
    loss += network.add_product(Network::key(estimate.seed, i), false).first;
  const double share = 1 / static_cast<double>(count);
  return fmt::format("loss {:.5g} and product {:.5g}", share * loss, network.take(share).norm());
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

Json network_json(const Network& network, const EstimateOptions& estimate,
                  const HessianResult& result) {
  Json json = result_header();
  json.update({{"backend", network.framework},
               {"device", network.device},
               {"method", name_of(result.method)},
               {"precision", name_of(result.precision)},
               {"seed", result.seed},
               {"samples", result.samples},
               {"seconds", result.seconds},
               {"parameters", result.parameters},
               {"loss", to_json(result.loss)},
               {"gradient", to_json(result.gradient_norm, "norm")},
               {"rounding_floor", result.rounding_floor}});
  json.update(curvature_json(result.hessian));
  json["largest"] = to_json(result.largest);
  add_ends(json, result.lowest, result.highest);
  if (result.matrix_free) json.update(matrix_free_json(*result.matrix_free));
  if (result.stopped) json["stop"] = stopped_json(*result.stopped, estimate.stop.quantity);
  json["layers"] = layers_json(network, result);
  json["warnings"] = result.warnings;
  return json;
}

}  // namespace

void attach_network(Config& config, std::shared_ptr<Network> network) {
  for (const char* table : {"data", "model", "loss", "sweep"}) {
    if (config.root.contains(table))
      throw bad_input("a network takes no {} table, since its own loss draws the data; {}", table,
                      std::string_view(table) == "sweep" ? "call hessian in a loop" : "remove it");
  }
  const EstimateOptions estimate = read_network_estimate(config);
  const Vector& point = network->point;
  const uLong sum =
      crc32_z(0, reinterpret_cast<const Bytef*>(point.data()), point.size() * sizeof(double));
  config.root.insert_or_assign(
      "network", toml::table{{"framework", network->framework},
                             {"weights", fmt::format("{} with checksum {:08x}", point.size(), sum)},
                             {"batches", mark_of_loss(*network, estimate)}});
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
  Json result = network_json(*config.network, estimate, found->result);
  return {.result = std::move(result),
          .config = std::move(config),
          .files = [found](RunFolder& folder,
                           const Json& /*result*/) { add_hessian_files(found->result, folder); },
          .product = found->product};
}

}  // namespace warmstart
