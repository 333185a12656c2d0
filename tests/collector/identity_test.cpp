#include "collector/ledger/identity.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "collector/session/limit_watch.h"

namespace heapledger::ledger {
namespace {

Process started_as(std::vector<std::string> command) {
  Process process;
  process.command = std::move(command);
  process.origin.folder = "shop";
  process.origin.host = "search-7d9f8b6c5d-xk2p4";
  return process;
}

TEST(ServiceName, ComesFromWhatAnInterpreterRuns) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"/usr/sbin/nginx", "-g", "daemon off;"}, "nginx"},
      {{"python3.12", "-u", "-X", "dev", "/srv/train.py", "--key=secret"}, "train"},
      {{"python", "/srv/search/main.py"}, "search/main"},
      {{"python", "app.py"}, "shop/app"},
      {{"python", "-m", "vllm.entrypoints.api"}, "vllm.entrypoints.api"},
      {{"python", "-c", "secret = 1"}, "python"},
      {{"python", "-Ic", "secret = 1"}, "python"},
      {{"python", "-", "secret"}, "python"},
      {{"python"}, "python"},
      {{"python", "/bin/gunicorn", "-b", "unix:sock", "--preload", "billing.api:make()"},
       "billing.api"},
      {{"python", "-m", "gunicorn", "--bind=localhost:80", "site.wsgi"}, "site.wsgi"},
      {{"python", "-m", "uvicorn", "main:app"}, "shop/main"},
      {{"python", "/bin/celery", "-A", "mail", "worker"}, "mail"},
      {{"java", "-Xmx1g", "-jar", "/opt/kafka.jar"}, "kafka"},
      {{"java", "-cp", "lib", "org.example.Index"}, "org.example.Index"},
      {{"node", "--expose-gc", "dist/index.js"}, "shop/index"},
      {{"perl", "-ne", "secret"}, "perl"},
      {{}, "unknown program"}};
  for (const auto& [command, name] : cases) EXPECT_EQ(service_name(started_as(command)), name);
}

TEST(ServiceName, ComesFromTheUnitOrTheContainer) {
  const std::string id = "0123456789ab" + std::string(52, 'c');
  struct Case {
    std::string cgroups, mounts, service, container;
  };
  const std::vector<Case> cases = {
      {"0::/system.slice/redis-server.service\n", "", "redis-server", ""},
      {"0::/system.slice/system-api.slice/api@eu.service/workers\n", "", "api@eu", ""},
      {"0::/user.slice/user@1000.service/app.slice/sync.service\n", "", "sync", ""},
      {"0::/user.slice/user@1000.service/app.slice/vte-spawn-1.scope\n", "", "server", ""},
      {"0::/system.slice/ssh.service\n", "", "server", ""},
      {"0::/system.slice/docker-" + id + ".scope\n", "", "server@0123456789ab", "0123456789ab"},
      {"4:memory:/docker/" + id + "\n0::/system.slice/containerd.service\n", "",
       "server@0123456789ab", "0123456789ab"},
      {"0::/\n", "/var/lib/docker/containers/" + id + "/hostname\n", "server@0123456789ab",
       "0123456789ab"},
      {"0::/kubepods.slice/pod1.slice/cri-containerd-" + id + ".scope\n", "", "search",
       "0123456789ab"},
      {"0::/\n", "/var/lib/kubelet/pods/u/containers/web/9f\n/sandboxes/" + id + "/hostname\n",
       "search", "web"},
      {"0::/lxc.payload.db/system.slice/postgres.service\n", "", "postgres", "db"}};
  for (const Case& each : cases) {
    Process process = started_as({"server"});
    process.origin.cgroups = each.cgroups;
    process.origin.mounts = each.mounts;
    EXPECT_EQ(service_name(process), each.service) << each.cgroups;
    EXPECT_EQ(container_name(process), each.container) << each.cgroups;
    process.origin.service = "given";
    EXPECT_EQ(service_name(process), "given");
  }
}

double rise_in(uint64_t (*mebibytes_at)(uint64_t seconds), uint64_t length) {
  session::SteadyRise rise;
  for (uint64_t half = 0; half <= 2 * length; ++half)
    rise.add(os::Deadline() + std::chrono::milliseconds(500 * half), mebibytes_at(half / 2) << 20);
  return rise.bytes_per_second() / (1 << 20);
}

TEST(SteadyRise, IsNeitherAStepNorASawtooth) {
  EXPECT_NEAR(rise_in([](uint64_t time) { return 100 + 3 * time; }, 60), 3, 0.3);
  EXPECT_NEAR(rise_in([](uint64_t time) { return 100 + time / 100; }, 7200), 0.01, 0.002);
  EXPECT_NEAR(rise_in([](uint64_t time) { return 5 * std::max<uint64_t>(time, 5000); }, 5020), 5,
              0.5);
  for (uint64_t length = 100; length < 200; ++length) {
    EXPECT_EQ(rise_in([](uint64_t time) -> uint64_t { return time < 95 ? 10 : 900; }, length), 0);
    EXPECT_EQ(rise_in([](uint64_t time) { return 100 + time % 4 * 50; }, length), 0);
  }
}

}  // namespace
}  // namespace heapledger::ledger
