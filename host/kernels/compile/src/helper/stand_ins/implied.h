#pragma once

// nvcc gives every source these, by way of the C library.
#ifndef uint
typedef unsigned int uint;
#endif
#ifndef ushort
typedef unsigned short ushort;
#endif
