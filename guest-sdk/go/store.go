package warpbox

import "warpbox/internal/abi"

// ToEnd is a size for LoadFile.
const ToEnd = -1

// LoadFile returns a read-only buffer with size bytes of a file, from the byte offset. They never pass
// through the program's memory, and later calls for the same range share the copy on the GPU.
func LoadFile[T Element](path string, offset, size int) (*Buffer[T], error) {
	if err := checkText(path); err != nil {
		return nil, err
	}
	if offset < 0 || size < ToEnd {
		return nil, invalid("%d bytes from byte %d are no part of a file", size, offset)
	}
	return newBuffer[T](nil, func(c abi.Call, _ []uint32) {
		hostLoadFile(path, uint64(offset), size != ToEnd, uint64(size), c.Out())
	})
}

// Put keeps a snapshot of value for later requests to this version of this function. It counts towards the
// quota. This is a cache: the host may drop an entry at any time.
func Put[T Element](key string, value *Buffer[T]) error {
	if err := checkText(key); err != nil {
		return err
	}
	_, err := callWithRoom(value.self(), func(c abi.Call, ids []uint32) { hostPut(key, ids[0], c.Out()) })
	return err
}

// Get returns a read-only view of what Put kept, or else ErrNotFound.
func Get[T Element](key string) (*Buffer[T], error) {
	handle, err := find(key, dropBuffer, func(c abi.Call) { hostGet(key, c.Out()) })
	if err != nil {
		return nil, err
	}
	return adopt[T](handle)
}

// PutPlan keeps a plan as Put keeps a buffer, with a snapshot of the buffers that it has captured. It must
// not write to those.
func PutPlan(key string, plan *Plan) error {
	if err := checkText(key); err != nil {
		return err
	}
	_, err := callWithRoom(handles{plan.raw()}, func(c abi.Call, ids []uint32) { hostPutPlan(key, ids[0], c.Out()) })
	return err
}

// GetPlan returns what PutPlan kept, or else ErrNotFound.
func GetPlan(key string) (*Plan, error) {
	handle, err := find(key, dropPlan, func(c abi.Call) { hostGetPlan(key, c.Out()) })
	if err != nil {
		return nil, err
	}
	return &Plan{handle}, nil
}

// find makes a call that returns a handle, if one is kept under the key.
func find(key string, drop func(uint32), get func(c abi.Call)) (*abi.Handle, error) {
	if err := checkText(key); err != nil {
		return nil, err
	}
	var isKept bool
	var id uint32
	_, err := callWithRoom(nil, func(c abi.Call, _ []uint32) {
		get(c)
		isKept = c.Result().U8(4) != 0
		id = c.Result().U32(8)
	})
	if err != nil {
		return nil, err
	}
	if !isKept {
		return nil, &Error{Code: ErrNotFound, Message: "nothing is kept as `" + key + "`"}
	}
	return abi.Own(id, drop), nil
}

// Remove forgets the buffer and the plan that have this key.
func Remove(key string) error {
	if err := checkText(key); err != nil {
		return err
	}
	_, err := call(nil, func(c abi.Call, _ []uint32) { hostRemove(key, c.Out()) })
	return err
}
