#include "collector/daemon/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>
#include <chrono>
#include <mutex>
#include <set>

namespace heapledger::daemon {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance("heapledger",
                                 std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  return instance;
}

spdlog::level::level_enum translate(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

void set_log_level(LogLevel least) { logger().set_level(translate(least)); }

void log(LogLevel level, const std::string& message) {
  logger().log(translate(level), spdlog::string_view_t(message));
}

void log_rarely(LogLevel level, const std::string& message, const std::string& topic) {
  constexpr size_t kMostTopics = 32;
  static std::mutex mutex;
  static std::set<std::string> recent_topics;
  static std::chrono::steady_clock::time_point forget_at;
  const std::lock_guard lock(mutex);
  if (const auto now = std::chrono::steady_clock::now(); now >= forget_at) {
    forget_at = now + std::chrono::seconds(10);
    recent_topics.clear();
  }
  if (recent_topics.size() < kMostTopics &&
      recent_topics.insert(topic.empty() ? message : topic).second) {
    log(level, message);
  }
}

}  // namespace heapledger::daemon
