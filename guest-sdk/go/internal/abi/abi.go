// Package abi makes calls in the component model's canonical ABI.
//
// The host asks the guest for the memory that a result goes in, and meanwhile forbids every call to
// itself. Go's allocator may start a collection, which reads the clock, so it cannot serve those
// requests. They are served here from a fixed arena, or from the caller's own slice.
package abi

import (
	"encoding/binary"
	"sync"
	"unsafe"
)

// Enough for a compiler's log or a request's headers. A larger result traps.
const arenaBytes = 4 << 20

var (
	turn  sync.Mutex
	arena [arenaBytes / 8]uint64
	// The bytes of the arena in use. The WASI adapter takes its share while Go's runtime starts, and keeps it.
	used uintptr
	// Where the next list of exactly that many bytes goes.
	landing, landingBytes uintptr
	// Being here makes values live on the heap, where nothing moves.
	held    []unsafe.Pointer
	results [8]uint64
)

// It must not allocate, grow the stack or yield.
//
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(_, _, align, size uintptr) uintptr {
	if size != 0 && size == landingBytes && align == 1 {
		landingBytes = 0
		return landing
	}
	base := uintptr(unsafe.Pointer(&arena))
	start := (base + used + align - 1) &^ (align - 1)
	if start+size > base+arenaBytes {
		// This address is outside the memory, so the host traps.
		return 1<<32 - align
	}
	used = start + size - base
	return start
}

// Call is one goroutine's turn to call the host and to look at what it returned.
type Call struct{ mark uintptr }

// Begin waits for a turn.
func Begin() Call {
	turn.Lock()
	return Call{used}
}

// End ends the turn. Every [Value] from it is then void.
func (c Call) End() {
	used = c.mark
	landingBytes = 0
	clear(held)
	held = held[:0]
	turn.Unlock()
}

// Out is the last argument of a function whose result is in memory.
func (Call) Out() unsafe.Pointer { return unsafe.Pointer(&results) }

// Result is what the host wrote at Out.
func (c Call) Result() Value { return Value{c.Out()} }

// Hold returns the address of an argument, which stays right until the turn ends.
func (Call) Hold(pointer unsafe.Pointer) uint32 {
	held = append(held, pointer)
	return uint32(uintptr(pointer))
}

// Land has the host put the list of exactly that length that it returns next in place.
func (c Call) Land(place []byte) {
	landing = uintptr(List(c, place).Address)
	landingBytes = uintptr(len(place))
}

// Span is a list or a string, as the ABI has it.
type Span struct{ Address, Length uint32 }

// List lends a slice to the host.
func List[T any](c Call, items []T) Span {
	if len(items) == 0 {
		return Span{8, 0}
	}
	return Span{c.Hold(unsafe.Pointer(unsafe.SliceData(items))), uint32(len(items))}
}

// Text lends a string, which must be UTF-8, to the host.
func (c Call) Text(text string) Span {
	return List(c, unsafe.Slice(unsafe.StringData(text), len(text)))
}

// Value is a place in what the host returned. Its methods take offsets in bytes.
type Value struct{ at unsafe.Pointer }

func (v Value) bytes(offset, size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(v.at, offset)), size)
}

// U8 reads a byte, a flag or the number of a case.
func (v Value) U8(offset int) uint8 { return v.bytes(offset, 1)[0] }

// U32 reads a number or a handle.
func (v Value) U32(offset int) uint32 { return binary.LittleEndian.Uint32(v.bytes(offset, 4)) }

// U64 reads a number.
func (v Value) U64(offset int) uint64 { return binary.LittleEndian.Uint64(v.bytes(offset, 8)) }

// Bytes is a list of bytes, which is not copied.
func (v Value) Bytes(offset int) []byte {
	return Value{}.bytes(int(v.U32(offset)), int(v.U32(offset+4)))
}

// Text copies a string.
func (v Value) Text(offset int) string { return string(v.Bytes(offset)) }

// Items is a list whose items each take stride bytes.
func (v Value) Items(offset, stride int) []Value {
	items := make([]Value, v.U32(offset+4))
	for i := range items {
		items[i].at = unsafe.Add(nil, int(v.U32(offset))+i*stride)
	}
	return items
}
