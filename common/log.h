#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

// Lines for an operator, on standard error. spdlog's headers are heavy, so only log.cc sees them.
namespace graft {

enum class LogLevel { kInfo, kWarning };

void SetLogLevel(LogLevel least);
void WriteLog(LogLevel level, std::string_view line);

template <typename... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace graft
