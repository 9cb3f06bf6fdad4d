#pragma once

// Sources that include nothing often have a `ulong` of their own, so this one is not in implied.h.
#ifndef ulong
typedef unsigned long ulong;
#endif
typedef long ssize_t;
typedef unsigned char u_char;
typedef unsigned short u_short;
typedef unsigned int u_int;
typedef unsigned long u_long;
