// Workspaces, the checks of a call, threads and explain().

#include <tenon/tenon.hpp>

#include <tenon/cpu/threads_impl.hpp>
#include <tenon/plan/call_binder_impl.hpp>
#include <tenon/plan/explain_impl.hpp>
#include <tenon/workspace/workspace_impl.hpp>
