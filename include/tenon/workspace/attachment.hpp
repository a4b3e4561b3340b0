#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace tenon::detail {

template <class Value>
using ByName = std::map<std::string, Value, std::less<>>;

/// Something that a Workspace keeps on behalf of a feature, such as a stored graph. With one base
/// for all, a program compiles one map, and none of the features that it leaves unused.
struct Attachment {
  virtual ~Attachment() = default;
};

using Attachments = ByName<std::shared_ptr<Attachment>>;

}  // namespace tenon::detail
