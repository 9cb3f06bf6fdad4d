package warpbox

import (
	"math"
	"reflect"

	"warpbox/internal/abi"
)

// Pointer is an address in a buffer, from [Buffer.At].
type Pointer struct {
	target  *abi.Handle
	element uint32
	offset  uint64
}

// Struct is a structure passed by value, or the bytes of any parameter, such as binary.Append makes
// with binary.LittleEndian.
type Struct struct {
	Bytes []byte
	// The fields that point into buffers, by their first byte. Each takes eight, which the host fills in.
	Pointers map[uint32]Pointer
}

// rawArg is the WIT's typed-arg as it lies in memory: its case, and then up to 16 bytes of value.
type rawArg struct{ tag, first, second uint64 }

// The cases of typed-arg that are used here.
const (
	argPointer = 0
	argNull    = 1
	argInteger = 2
	argNatural = 3
	argReal    = 4
	argScalar  = 6
	argPacked  = 7
	argInput   = 8
)

// The numbers by which typed-arg names element types. A complex number is two floats.
var elementCodes = [...]uint32{
	reflect.Bool: 1, reflect.Int8: 2, reflect.Uint8: 3, reflect.Int16: 4, reflect.Uint16: 5,
	reflect.Int32: 6, reflect.Uint32: 7, reflect.Int64: 8, reflect.Uint64: 9,
	reflect.Float32: 12, reflect.Float64: 13, reflect.Complex64: 12, reflect.Complex128: 13,
}

func elementCode(element reflect.Type) uint32 {
	switch element {
	case reflect.TypeFor[Float16]():
		return 10
	case reflect.TypeFor[BFloat16]():
		return 11
	}
	return elementCodes[element.Kind()]
}

// lowerAll says what each argument is. The host converts it to its parameter's type, or refuses it.
func lowerAll(c abi.Call, callee string, args []any) (abi.Span, error) {
	raw := make([]rawArg, len(args))
	for i, arg := range args {
		lowered, complaint := lower(c, arg)
		if complaint != "" {
			return abi.Span{}, invalid("argument %d of the %s, of type %T, %s", i, callee, arg, complaint)
		}
		raw[i] = lowered
	}
	return abi.List(c, raw), nil
}

func lower(c abi.Call, arg any) (raw rawArg, complaint string) {
	switch arg := arg.(type) {
	case nil:
		return rawArg{tag: argNull}, ""
	case interface{ At(int) Pointer }:
		return lowerPointer(c, argPointer, arg.At(0))
	case Pointer:
		return lowerPointer(c, argPointer, arg)
	case Struct:
		return lowerStruct(c, arg)
	case Number:
		id := c.Borrow(arg.handle)
		if id == 0 {
			return raw, "is not from NumberInput"
		}
		return rawArg{argInput, uint64(id), 0}, ""
	}
	value := reflect.ValueOf(arg)
	var bits uint64
	switch value.Kind() {
	case reflect.Int, reflect.Int64:
		return rawArg{argInteger, uint64(value.Int()), 0}, ""
	case reflect.Uint, reflect.Uint64, reflect.Uintptr:
		return rawArg{argNatural, value.Uint(), 0}, ""
	case reflect.Float64:
		return rawArg{argReal, math.Float64bits(value.Float()), 0}, ""
	case reflect.Int8, reflect.Int16, reflect.Int32:
		bits = uint64(value.Int())
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		bits = value.Uint()
	case reflect.Float32:
		bits = uint64(math.Float32bits(float32(value.Float())))
	case reflect.Bool:
		if value.Bool() {
			bits = 1
		}
	default:
		return raw, "is not a number, a buffer, a Pointer, a Struct or nil"
	}
	return rawArg{argScalar, uint64(elementCode(value.Type())), bits}, ""
}

// A typed-field is laid out as a typed-arg is, with its position for a tag.
func lowerPointer(c abi.Call, tag uint64, pointer Pointer) (raw rawArg, complaint string) {
	id := c.Borrow(pointer.target)
	if id == 0 {
		return raw, "has a buffer that is nil or closed"
	}
	return rawArg{tag, uint64(id) | uint64(pointer.element)<<32, pointer.offset}, ""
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
