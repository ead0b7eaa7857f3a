package core

import (
	"encoding/binary"
	"fmt"
	"math"
)

// DType is an element type. Devices compute in F32 or BF16; F16 occurs only in
// weights files, and Int8 only inside the CPU's products.
type DType uint8

// The element types.
const (
	F32 DType = iota
	BF16
	F16
	Int8
)

func (t DType) String() string { return [...]string{"f32", "bf16", "f16", "int8"}[t] }

// Size is the number of bytes in one element.
func (t DType) Size() int { return [...]int{4, 2, 2, 1}[t] }

// ParseDType reads the name of a type that devices compute in.
func ParseDType(name string) (DType, error) {
	for _, t := range []DType{F32, BF16, Int8} {
		if name == t.String() {
			return t, nil
		}
	}
	return 0, fmt.Errorf("unknown dtype %q; choose auto, f32, bf16 or int8", name)
}

// ToBF16 rounds to the nearest bfloat16, ties to even, and keeps NaN a NaN.
func ToBF16(f float32) uint16 {
	u := math.Float32bits(f)
	if u&0x7fffffff > 0x7f800000 {
		return uint16(u>>16) | 0x40
	}
	return uint16((u + 0x7fff + u>>16&1) >> 16)
}

// FromBF16 widens a bfloat16.
func FromBF16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

func fromF16(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 {
		return math.Float32frombits(sign | rest | 0x7f800000)
	}
	// Scaling moves the exponent's bias from 15 to 127, subnormals included.
	return math.Float32frombits(sign | math.Float32bits(math.Float32frombits(rest)*0x1p112))
}

// Tensor is a row-major, little-endian matrix in host memory, usually a part
// of a mapped weights file. Data need not be aligned.
type Tensor struct {
	DType      DType
	Rows, Cols int
	Data       []byte
}

// NewTensor copies values into an F32 tensor.
func NewTensor(rows, cols int, values []float32) Tensor {
	data := make([]byte, 4*rows*cols)
	for i, v := range values {
		binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(v))
	}
	return Tensor{DType: F32, Rows: rows, Cols: cols, Data: data}
}

// Slice returns rows lo to hi, sharing t's data.
func (t Tensor) Slice(lo, hi int) Tensor {
	width := t.Cols * t.DType.Size()
	t.Rows, t.Data = hi-lo, t.Data[lo*width:hi*width]
	return t
}

// Floats returns a float32 copy of every element.
func (t Tensor) Floats() []float32 {
	out := make([]float32, t.Rows*t.Cols)
	t.Decode(out)
	return out
}

// Decode fills dst with the first len(dst) elements.
func (t Tensor) Decode(dst []float32) {
	switch t.DType {
	case F32:
		for i := range dst {
			dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(t.Data[4*i:]))
		}
	case BF16:
		for i := range dst {
			dst[i] = FromBF16(binary.LittleEndian.Uint16(t.Data[2*i:]))
		}
	case F16:
		for i := range dst {
			dst[i] = fromF16(binary.LittleEndian.Uint16(t.Data[2*i:]))
		}
	}
}
