// Hides the everyday words that <windows.h> defines as macros, until pop_macros.hpp restores them.
// Every header that users include stands between the two, so neither has an include guard.

#pragma push_macro("min")
#pragma push_macro("max")
#pragma push_macro("small")
#pragma push_macro("near")
#pragma push_macro("far")

#undef min
#undef max
#undef small
#undef near
#undef far
