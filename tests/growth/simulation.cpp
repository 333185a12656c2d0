#include "tests/growth/simulation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "collector/ledger/timeline.h"
#include "collector/wire/site_id.h"

namespace heapledger::simulation {
namespace {

constexpr double kSmallBlock = 256;

// Steady, swinging, or in bursts with a trickle between them.
Curve random_traffic(Dice& dice) {
  const double kind = dice.between(0, 1);
  const double waves = dice.between(3, 12);
  const double phase = dice.between(0, 1);
  if (kind < 0.5) return [](double) { return 1; };
  if (kind < 0.8) {
    return [=](double time) {
      return 1 + 0.6 * std::sin(2 * std::numbers::pi * (waves * time + phase));
    };
  }
  return [=](double time) { return std::fmod(waves * time + phase, 1) < 0.5 ? 1 : 0.05; };
}

// As the interposer sends them, but no more than 400, and in a long run another 300 at its end.
std::vector<double> tick_seconds(double run, Dice& dice) {
  std::vector<double> ticks;
  for (double now = 0.01; now < run;) {
    ticks.push_back(now);
    const double longest =
        std::max(0.1, std::min(run / 400, run - now < 1800 ? 6 : run - now - 1790));
    now += (run > 40 ? longest : std::clamp(now / 16, 0.01, 0.1)) * dice.between(0.9, 1.1);
  }
  ticks.push_back(run);
  return ticks;
}

// Small blocks as they are recorded: all of them, or one for each sample, which stands for many.
class Blocks {
 public:
  Blocks(uint64_t sample_bytes, Dice& dice)
      : distance_(static_cast<double>(sample_bytes)), dice_(dice) {}

  // Replaces a share of them, and then holds `bytes`.
  void hold(double bytes, double replaced) {
    const double staying = std::min(bytes, true_bytes_ * (1 - replaced));
    const double added = record(bytes - staying);
    if (distance_ == 0) {
      held_ = bytes;
    } else {
      const auto samples = static_cast<uint64_t>(held_ / distance_);
      const double chance = true_bytes_ == 0 ? 0 : staying / true_bytes_;
      held_ = static_cast<double>(dice_.binomial(samples, chance)) * distance_ + added;
    }
    true_bytes_ = bytes;
  }

  // Allocates blocks that are freed within the tick.
  double record(double bytes) {
    if (distance_ != 0) bytes = static_cast<double>(dice_.poisson(bytes / distance_)) * distance_;
    allocated_ += bytes;
    return bytes;
  }

  [[nodiscard]] double held() const { return held_; }
  [[nodiscard]] double allocated() const { return allocated_; }

 private:
  double distance_;
  Dice& dice_;
  double true_bytes_ = 0;
  double held_ = 0;
  double allocated_ = 0;
};

wire::Amount amount_of(double small_bytes, double large_bytes = 0) {
  return {static_cast<uint64_t>(small_bytes + large_bytes),
          static_cast<uint64_t>(small_bytes / kSmallBlock)};
}

std::vector<Now> ticks_of(const Service& service, Dice& dice) {
  std::vector<Now> ticks;
  Now now;
  for (const double seconds : tick_seconds(service.seconds, dice)) {
    now.step = seconds / service.seconds - now.time;
    now.time = seconds / service.seconds;
    now.load = service.traffic(now.time) * dice.between(0.8, 1.2);
    now.work += now.load * now.step;
    now.seconds_left = service.seconds - seconds;
    ticks.push_back(now);
  }
  for (Now& tick : ticks) {
    tick.work /= now.work;
    tick.load /= now.work;
  }
  return ticks;
}

}  // namespace

double Dice::between(double low, double high) {
  return std::uniform_real_distribution(low, high)(engine_);
}
double Dice::scale(double low, double high) { return low * std::pow(high / low, between(0, 1)); }
double Dice::normal() { return std::normal_distribution()(engine_); }
uint64_t Dice::poisson(double mean) {
  return mean > 0 ? std::poisson_distribution<uint64_t>(mean)(engine_) : 0;
}
uint64_t Dice::binomial(uint64_t count, double chance) {
  return chance < 1 ? std::binomial_distribution(count, chance)(engine_) : count;
}

analysis::Growth simulate(const Shape& shape, const Recording& recording, uint64_t seed) {
  Dice dice(wire::mix_id(wire::text_identity(shape.name), seed));
  Service service = {.seconds = dice.scale(5, kDay),
                     .size = dice.scale(16, 512) * (1 << 20),
                     .turnover = dice.scale(0.1, 100),
                     .traffic = random_traffic(dice),
                     .frees_at_exit = dice.between(0, 1) < 0.3,
                     .held = {}};
  shape.make(service, dice);
  const double request_bytes = service.size * dice.scale(2, 200);

  ledger::Process process;
  process.ending = service.frees_at_exit ? wire::Ending::kExit : wire::Ending::kRunning;
  if (recording.sample_bytes != 0) {
    process.mode = wire::Mode::kSample;
    process.mode_changes = {{0, wire::Mode::kSample, recording.sample_bytes}};
    process.heaps[wire::kMallocHeap].coverage = wire::Coverage::kSampled;
  }
  ledger::Site& site = process.sites.emplace_back();
  ledger::Timeline timeline;
  if (recording.is_coarse) timeline.coarsen(process);
  std::array<ledger::Totals, 3> totals{};
  const auto tick = [&](double seconds) {
    totals[wire::kMallocHeap].outstanding = site.outstanding;
    timeline.add_tick({.time_us = static_cast<uint64_t>(seconds * 1e6)}, totals);
    timeline.sample(site.timeline, site.outstanding, site.outstanding_error);
  };

  Blocks kept(recording.sample_bytes, dice);
  Blocks changing(recording.sample_bytes, dice);
  Blocks requests(recording.sample_bytes, dice);
  const auto distance = static_cast<double>(recording.sample_bytes);
  double largest_block = 0;
  for (const Now& now : ticks_of(service, dice)) {
    const Held held = service.held(now);
    const double work = now.load * now.step;
    kept.hold(held.kept * service.size, 0);
    changing.hold(std::max(held.changing, 0.0) * service.size,
                  -std::expm1(-service.turnover * work));
    requests.record(request_bytes * work);
    largest_block = std::max(largest_block, held.block * service.size);
    site.outstanding = amount_of(kept.held() + changing.held(), held.block * service.size);
    site.outstanding_error =
        static_cast<float>(std::sqrt((kept.held() + changing.held()) * distance));
    site.allocated = amount_of(kept.allocated() + changing.allocated(), largest_block);
    totals[wire::kMallocHeap].allocated = site.allocated;
    totals[wire::kMallocHeap].allocated += amount_of(requests.allocated());
    tick(now.time * service.seconds);
  }
  if (service.frees_at_exit) {
    site.outstanding = {};
    site.outstanding_error = 0;
    tick(service.seconds + dice.between(0.01, 0.5));
  }
  timeline.settle(process);
  return analysis::find_growth(site.timeline.unpacked(), process, wire::kMallocHeap, site.allocated,
                               static_cast<double>(site.allocated.bytes) * distance);
}

double share_wrong(const Shape& shape, const Recording& recording, uint64_t runs) {
  uint64_t wrong = 0;
  for (uint64_t seed = 0; seed < runs; ++seed) {
    const analysis::Growth growth = simulate(shape, recording, seed);
    const bool grows = growth.trend == analysis::Trend::kGrowing;
    if (shape.leaks ? !grows : grows || growth.doubt == analysis::Doubt::kFewSamples) ++wrong;
  }
  return static_cast<double>(wrong) / static_cast<double>(runs);
}

}  // namespace heapledger::simulation
