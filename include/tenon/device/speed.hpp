#pragma once

namespace tenon {

/// What Auto assumes about a processor, in seconds and in amounts per second.
struct DeviceSpeed {
  double flops;               // of float arithmetic
  double memory_bandwidth;    // bytes
  double kernel_time;         // to start one kernel
  double call_time = 0;       // to start a call and to learn that it has ended
  double link_bandwidth = 0;  // bytes to or from the host, or 0 if they need not move
};

}  // namespace tenon
