#pragma once

#include <map>
#include <mutex>
#include <string_view>

#include <tenon/core/error.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail::device {

inline void require_device(std::string_view kind, int index, int count) {
  if (count == 0) fail<DeviceError>(concatenate("there is no ", kind, " device"));
  if (index < 0 || index >= count) {
    fail<DeviceError>(
        concatenate("there is no ", kind, " device ", index, "; the last is ", count - 1));
  }
}

/// The one `Context` of a device, made at first use. It is never destroyed: variables may hold its
/// memory until after `main`, and by then a driver may have shut down.
template <class Context, class Key>
Context& context_for(Key device) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<Key, Context>;
  const std::scoped_lock lock(mutex);
  return contexts.try_emplace(device, device).first->second;
}

}  // namespace TENON_NAMESPACE::detail::device
