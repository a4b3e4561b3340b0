#pragma once

#include <memory>

#include <tenon/core/name_map.hpp>

namespace TENON_NAMESPACE::detail {

/// Something that a Workspace keeps on behalf of a feature, such as a stored graph. With one base
/// for all, a program compiles one map, and none of the features that it leaves unused.
struct Attachment {
  virtual ~Attachment() = default;
};

using Attachments = NameMap<std::shared_ptr<Attachment>>;

}  // namespace TENON_NAMESPACE::detail
