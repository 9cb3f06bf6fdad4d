package warpbox

import (
	"math"
	"structs"

	"warpbox/internal/abi"
)

// Float16 holds the bits of an IEEE half.
type Float16 uint16

// BFloat16 holds the upper half of a float32's bits.
type BFloat16 uint16

// Real is what a matrix can hold.
type Real interface {
	Float16 | BFloat16 | float32 | float64
}

// Matrix is a matrix, or a batch of them, stored row by row. Strides count elements.
type Matrix[T Real] struct {
	Data *Buffer[T]
	// Whether Data holds the matrix column by column.
	Transposed bool
	// From one stored row to the next; 0 if there are no gaps.
	RowStride int
	// From one matrix of the batch to the next; 0 if one input serves the whole batch.
	BatchStride int
}

// Product has the sizes and factors of Gemm: a is M by K, b is K by N, and c is M by N.
type Product struct {
	M, N, K, Batches int
	Alpha, Beta      float64
}

type rawMatrix struct {
	_                      structs.HostLayout
	data                   uint32
	transposed             bool
	rowStride, batchStride uint64
}

type rawGemm struct {
	_                         structs.HostLayout
	element, m, n, k, batches uint32
	alpha, beta               float64
	a, b, c                   rawMatrix
}

func (m Matrix[T]) lower(id uint32, rows, columns int) rawMatrix {
	if m.RowStride == 0 {
		m.RowStride = columns
		if m.Transposed {
			m.RowStride = rows
		}
	}
	return rawMatrix{data: id, transposed: m.Transposed, rowStride: uint64(m.RowStride), batchStride: uint64(m.BatchStride)}
}

// The case of the WIT's number-type.
func numberType[T Real]() uint32 {
	switch any(T(0)).(type) {
	case Float16:
		return 0
	case BFloat16:
		return 1
	case float32:
		return 2
	}
	return 3
}

// Gemm queues c = Alpha*a*b + Beta*c, on cuBLAS where the host has it.
func Gemm[T Real](p Product, a, b, c Matrix[T]) error {
	if min(p.M, p.N, p.K, p.Batches) < 0 || max(p.M, p.N, p.K, p.Batches) > math.MaxInt32 {
		return invalid("each size of a product must be from 0 to 2^31 - 1, unlike %+v", p)
	}
	_, err := call(handles{a.Data.raw(), b.Data.raw(), c.Data.raw()}, func(turn abi.Call, ids []uint32) {
		arguments := abi.List(turn, []rawGemm{{
			element: numberType[T](), m: uint32(p.M), n: uint32(p.N), k: uint32(p.K), batches: uint32(p.Batches),
			alpha: p.Alpha, beta: p.Beta,
			a: a.lower(ids[0], p.M, p.K), b: b.lower(ids[1], p.K, p.N), c: c.lower(ids[2], p.M, p.N),
		}})
		hostGemm(arguments.Address, turn.Out())
	})
	return err
}

// MatMul queues c = a*b for one product with no gaps.
func MatMul[T Real](m, n, k int, a, b, c *Buffer[T]) error {
	return Gemm(Product{M: m, N: n, K: k, Batches: 1, Alpha: 1}, Matrix[T]{Data: a}, Matrix[T]{Data: b}, Matrix[T]{Data: c})
}
