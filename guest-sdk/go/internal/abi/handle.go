package abi

import (
	"runtime"
	"unsafe"
	"weak"
)

// Handle is something that the host keeps. It is dropped by Close, or else once it is garbage.
type Handle struct {
	slot    *slot
	cleanup runtime.Cleanup
}

// A slot outlives its handle, to be dropped after it.
type slot struct {
	id   uint32
	drop func(uint32)
}

// Only the goroutine whose turn it is uses these.
var (
	open    = map[*slot]weak.Pointer[Handle]{}
	dropped uint64
)

// Own takes charge of a handle.
func Own(id uint32, drop func(uint32)) *Handle {
	defer Begin().End()
	handle := &Handle{slot: &slot{id, drop}}
	handle.cleanup = runtime.AddCleanup(handle, (*slot).close, handle.slot)
	open[handle.slot] = weak.Make(handle)
	return handle
}

// Borrow returns the handle's number, which stays right until the turn ends, or 0 if it is nil or closed.
func (c Call) Borrow(handle *Handle) uint32 {
	if handle == nil {
		return 0
	}
	c.Hold(unsafe.Pointer(handle))
	return handle.slot.id
}

// Close drops the handle. It does nothing the second time.
func (h *Handle) Close() {
	if h != nil {
		h.cleanup.Stop()
		h.slot.close()
	}
}

func (s *slot) close() {
	defer Begin().End()
	s.release()
}

func (s *slot) release() {
	if s.id != 0 {
		s.drop(s.id)
		s.id = 0
		dropped++
		delete(open, s)
	}
}

// Dropped counts the handles that have been dropped.
func Dropped() uint64 {
	defer Begin().End()
	return dropped
}

// Collect drops every handle that is garbage now, without waiting for its cleanup to run.
func Collect() {
	runtime.GC()
	defer Begin().End()
	for slot, handle := range open {
		if handle.Value() == nil {
			slot.release()
		}
	}
}
