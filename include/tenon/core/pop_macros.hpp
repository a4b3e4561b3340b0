// Restores the macros that push_macros.hpp hid. Included once per push, so it has no guard.

#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("small")
#pragma pop_macro("near")
#pragma pop_macro("far")
