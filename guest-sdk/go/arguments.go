package warpbox

import (
	"math"
	"reflect"

	"warpbox/internal/abi"
)

// Pointer is an address in a buffer, from [Buffer.At].
type Pointer struct {
	target *abi.Handle
	offset uint64
}

// Struct is a structure passed by value, such as binary.Append makes with binary.LittleEndian.
type Struct struct {
	Bytes []byte
	// The fields that point into buffers, by their first byte. Each takes eight, which the host fills in.
	Pointers map[uint32]Pointer
}

// The WIT's parameter, and the cases of its parameter-kind.
type parameter struct {
	kind uint8
	size uint32
}

const (
	kindPointer = iota
	kindInteger
	kindFloating
	kindBytes
)

// The WIT's arg, and those of its cases that are used here.
type rawArg struct{ tag, first, second uint64 }

const (
	argPointer = 1
	argNull    = 2
	argUint8   = 4
	argUint16  = 6
	argUint32  = 8
	argUint64  = 10
	argReal32  = 11
	argReal64  = 12
	argPacked  = 13
)

// The host refuses, in its own words, whatever still does not suit the parameters.
func lowerAll(c abi.Call, args []any, parameters []parameter) (abi.Span, error) {
	raw := make([]rawArg, len(args))
	for i, arg := range args {
		wanted := parameter{kindBytes, 8}
		if len(args) == len(parameters) {
			wanted = parameters[i]
		}
		var complaint string
		if raw[i], complaint = lower(c, arg, wanted); complaint != "" {
			return abi.Span{}, invalid("argument %d of the launch, of type %T, %s", i, arg, complaint)
		}
	}
	return abi.List(c, raw), nil
}

func lower(c abi.Call, arg any, wanted parameter) (raw rawArg, complaint string) {
	switch arg := arg.(type) {
	case nil:
		return rawArg{tag: argNull}, ""
	case interface{ At(int) Pointer }:
		return lowerPointer(c, argPointer, arg.At(0))
	case Pointer:
		return lowerPointer(c, argPointer, arg)
	case Struct:
		return lowerStruct(c, arg)
	case Float16, BFloat16:
		return rawArg{argUint16, reflect.ValueOf(arg).Uint(), 0}, ""
	}
	switch value := reflect.ValueOf(arg); {
	case value.CanInt():
		return lowerInteger(uint64(value.Int()), value.Int() < 0, wanted)
	case value.CanUint():
		return lowerInteger(value.Uint(), false, wanted)
	case value.CanFloat():
		return lowerReal(value.Float(), wanted)
	case value.Kind() == reflect.Bool && value.Bool():
		return lowerInteger(1, false, wanted)
	case value.Kind() == reflect.Bool:
		return lowerInteger(0, false, wanted)
	}
	return raw, "is not a number, a buffer, a Pointer, a Struct or nil"
}

// A pointer-field is laid out as an arg is, with its position for a tag.
func lowerPointer(c abi.Call, tag uint64, pointer Pointer) (raw rawArg, complaint string) {
	id := c.Borrow(pointer.target)
	if id == 0 {
		return raw, "has a buffer that is nil or closed"
	}
	return rawArg{tag, uint64(id), pointer.offset}, ""
}

func lowerStruct(c abi.Call, value Struct) (raw rawArg, complaint string) {
	fields := make([]rawArg, 0, len(value.Pointers))
	for position, pointer := range value.Pointers {
		field, complaint := lowerPointer(c, uint64(position), pointer)
		if complaint != "" {
			return raw, complaint
		}
		fields = append(fields, field)
	}
	word := func(list abi.Span) uint64 { return uint64(list.Address) | uint64(list.Length)<<32 }
	return rawArg{argPacked, word(abi.List(c, value.Bytes)), word(abi.List(c, fields))}, ""
}

// PTX does not say whether an integer has a sign, so it may fit either way.
func lowerInteger(bits uint64, isNegative bool, wanted parameter) (raw rawArg, complaint string) {
	switch {
	case wanted.kind == kindFloating && isNegative:
		return lowerReal(float64(int64(bits)), wanted)
	case wanted.kind == kindFloating:
		return lowerReal(float64(bits), wanted)
	case wanted.kind == kindPointer && bits != 0:
		return raw, "is a number, where a buffer is needed"
	}
	switch wanted.size {
	case 1:
		raw.tag = argUint8
	case 2:
		raw.tag = argUint16
	case 4:
		raw.tag = argUint32
	default:
		return rawArg{argUint64, bits, 0}, ""
	}
	if width := 8 * wanted.size; isNegative && ^bits>>(width-1) != 0 || !isNegative && bits>>width != 0 {
		return raw, "is too large for its parameter"
	}
	return rawArg{raw.tag, bits, 0}, ""
}

func lowerReal(value float64, wanted parameter) (raw rawArg, complaint string) {
	if wanted.size != 4 {
		return rawArg{argReal64, math.Float64bits(value), 0}, ""
	}
	if math.IsInf(float64(float32(value)), 0) && !math.IsInf(value, 0) {
		return raw, "is too large for a float"
	}
	return rawArg{argReal32, uint64(math.Float32bits(float32(value))), 0}, ""
}
