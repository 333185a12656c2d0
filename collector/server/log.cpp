#include "collector/server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>

namespace heapledger::server {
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

}  // namespace heapledger::server
