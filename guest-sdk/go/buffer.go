package warpbox

import (
	"math"
	"reflect"
	"unsafe"

	"warpbox/internal/abi"
)

// The host holds a copy of each piece of a transfer until it is on the device.
const pieceBytes = 32 << 20

// Element is what a buffer can hold.
type Element interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Buffer is an array that kernels can use. Lengths and offsets count elements.
//
// Elements that a failed launch may have written are spoiled: reading them, or anything computed from them,
// gives that launch's error until Write, Fill or CopyFrom replaces them.
type Buffer[T Element] struct {
	handle *abi.Handle
	length int
}

func sizeOf[T Element]() int { return int(unsafe.Sizeof(*new(T))) }

// A count that is negative or too large gives too large a size, which the host then refuses.
func bytesIn[T Element](count int) uint64 {
	if count < 0 || count > math.MaxInt/sizeOf[T]() {
		return math.MaxUint64
	}
	return uint64(count * sizeOf[T]())
}

func asBytes[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

func newBuffer[T Element](on handles, invoke func(c abi.Call, ids []uint32)) (*Buffer[T], error) {
	handle, err := create(on, dropBuffer, invoke)
	if err != nil {
		return nil, err
	}
	return adopt[T](handle)
}

func adopt[T Element](handle *abi.Handle) (*Buffer[T], error) {
	c := abi.Begin()
	size := int(hostSize(c.Borrow(handle)))
	c.End()
	if size%sizeOf[T]() != 0 {
		handle.Close()
		return nil, invalid("%d bytes are not a whole number of %d-byte elements", size, sizeOf[T]())
	}
	return &Buffer[T]{handle, size / sizeOf[T]()}, nil
}

// Zeroed makes a buffer of zeros.
func Zeroed[T Element](length int) (*Buffer[T], error) {
	if length < 0 {
		return nil, invalid("a buffer cannot have %d elements", length)
	}
	return newBuffer[T](nil, func(c abi.Call, _ []uint32) { hostZeroed(bytesIn[T](length), c.Out()) })
}

// FromSlice makes a buffer with a copy of values, however many.
func FromSlice[T Element](values []T) (*Buffer[T], error) {
	if data := asBytes(values); len(data) <= pieceBytes {
		return newBuffer[T](nil, func(c abi.Call, _ []uint32) {
			list := abi.List(c, data)
			hostFromBytes(list.Address, list.Length, c.Out())
		})
	}
	buffer, err := Zeroed[T](len(values))
	if err != nil {
		return nil, err
	}
	if err := buffer.Write(0, values); err != nil {
		buffer.handle.Close()
		return nil, err
	}
	return buffer, nil
}

// Cast returns a view of the same bytes as another type. Any kernel takes a view as byte.
func Cast[U, T Element](buffer *Buffer[T]) (*Buffer[U], error) {
	return newBuffer[U](buffer.self(), func(c abi.Call, ids []uint32) {
		hostSlice(ids[0], 0, bytesIn[T](buffer.length), c.Out())
	})
}

func (b *Buffer[T]) raw() *abi.Handle {
	if b == nil {
		return nil
	}
	return b.handle
}

func (b *Buffer[T]) self() handles { return handles{b.raw()} }

// Len is the number of elements.
func (b *Buffer[T]) Len() int {
	if b == nil {
		return 0
	}
	return b.length
}

// Close releases the buffer without waiting; queued work and views keep what they need. It never fails. A
// buffer that is not closed is released when it is collected.
func (b *Buffer[T]) Close() error {
	b.raw().Close()
	return nil
}

// Checked here, so that a transfer in pieces never fails halfway for it.
func (b *Buffer[T]) checkRange(start, length int) error {
	if start < 0 || length < 0 || start > b.Len() || length > b.Len()-start {
		return invalid("%d elements from element %d do not fit in a buffer of %d", length, start, b.Len())
	}
	return nil
}

// Slice returns a view of the elements from start up to end. A kernel that is given it reaches only those.
func (b *Buffer[T]) Slice(start, end int) (*Buffer[T], error) {
	if err := b.checkRange(start, end-start); err != nil {
		return nil, err
	}
	return newBuffer[T](b.self(), func(c abi.Call, ids []uint32) {
		hostSlice(ids[0], bytesIn[T](start), bytesIn[T](end-start), c.Out())
	})
}

// ReadOnly returns a view through which nothing can be written.
func (b *Buffer[T]) ReadOnly() (*Buffer[T], error) {
	return newBuffer[T](b.self(), func(c abi.Call, ids []uint32) { hostReadOnly(ids[0], c.Out()) })
}

// At is an argument that points at one element. The kernel can reach the whole buffer from it.
func (b *Buffer[T]) At(index int) Pointer {
	return Pointer{b.raw(), elementCode(reflect.TypeFor[T]()), bytesIn[T](index)}
}

func (b *Buffer[T]) transfer(start int, values []T, move func(c abi.Call, id uint32, at uint64, piece []byte)) error {
	err := b.checkRange(start, len(values))
	data := asBytes(values)
	for done := 0; err == nil && (done == 0 || done < len(data)); done += pieceBytes {
		_, err = call(b.self(), func(c abi.Call, ids []uint32) {
			move(c, ids[0], bytesIn[T](start)+uint64(done), data[done:min(done+pieceBytes, len(data))])
		})
	}
	return err
}

// Write queues a write that starts at element start. The values can be reused at once.
func (b *Buffer[T]) Write(start int, values []T) error {
	return b.transfer(start, values, func(c abi.Call, id uint32, at uint64, piece []byte) {
		list := abi.List(c, piece)
		hostWrite(id, at, list.Address, list.Length, c.Out())
	})
}

// Read waits for the work that writes the elements from start on, and for no other, and puts them straight
// into values. After a failure, values holds nothing of use.
func (b *Buffer[T]) Read(start int, values []T) error {
	return b.transfer(start, values, func(c abi.Call, id uint32, at uint64, piece []byte) {
		c.Land(piece)
		hostRead(id, at, uint64(len(piece)), c.Out())
	})
}

// ToSlice reads everything into a new slice.
func (b *Buffer[T]) ToSlice() ([]T, error) {
	if bytesIn[T](b.Len()) > math.MaxUint32 {
		return nil, invalid("%d elements do not fit in a guest's memory; read them in parts", b.Len())
	}
	values := make([]T, b.Len())
	if err := b.Read(0, values); err != nil {
		return nil, err
	}
	return values, nil
}

// Fill queues setting every element.
func (b *Buffer[T]) Fill(value T) error {
	_, err := call(b.self(), func(c abi.Call, ids []uint32) {
		pattern := abi.List(c, asBytes([]T{value}))
		hostFill(ids[0], pattern.Address, pattern.Length, c.Out())
	})
	return err
}

// CopyFrom queues a copy from a buffer of the same length. The two may overlap.
func (b *Buffer[T]) CopyFrom(source *Buffer[T]) error {
	_, err := call(handles{b.raw(), source.raw()}, func(c abi.Call, ids []uint32) { hostCopyFrom(ids[0], ids[1], c.Out()) })
	return err
}

// Wait waits for the work that writes this buffer, without fetching it.
func (b *Buffer[T]) Wait() error {
	_, err := call(b.self(), func(c abi.Call, ids []uint32) { hostWait(ids[0], c.Out()) })
	return err
}
