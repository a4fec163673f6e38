package table

import "encoding/binary"

// FixedSizes gives the length of each kind's binary form, or 0 where that varies.
var FixedSizes = [Array + 1]int{
	Bool: 1, Int2: 2, Int4: 4, Int8: 8, OID: 4, Float4: 4, Float8: 8,
	Date: 4, Time: 8, Timestamp: 8, Timestamptz: 8, UUID: 16,
}

// WellFormed reports whether the functions below may be given this value.
func (k Kind) WellFormed(value []byte) bool {
	if k == JSONB {
		return len(value) > 0 && value[0] == 1 // a version, and then the text
	}
	return FixedSizes[k] == 0 || FixedSizes[k] == len(value)
}

func Int16(b []byte) int16 { return int16(binary.BigEndian.Uint16(b)) }
func Int32(b []byte) int32 { return int32(binary.BigEndian.Uint32(b)) }
func Int64(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }
