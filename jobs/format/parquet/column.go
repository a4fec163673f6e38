package parquet

import (
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/parquet-go/parquet-go"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

// The most digits that a decimal of each size holds. Few readers go beyond the last.
const (
	maxInt32Digits   = 9
	maxInt64Digits   = 18
	maxDecimalDigits = 38
)

// parquetColumn is a column of values, or of lists of them.
type parquetColumn struct {
	name             string
	list             bool
	Kind             table.Kind // of the values, as valueSQL has them sent
	precision, scale int        // of a numeric; a precision of 0 makes it a string
}

func valueSQL(c table.Typed, ref string) string {
	switch {
	case c.Kind == table.Other:
		return table.Printed(ref)
	case c.Kind == table.Money:
		return table.Cast(ref, "numeric")
	case c.Kind != table.Array:
		return ref
	case c.Element.Base == pgtype.InetOID: // its cast to text adds a mask that it does not print
		return table.Cast(table.Cast(ref, "text"), "text[]")
	case c.Element.Kind == table.Other, c.Element.Kind == table.Array:
		return table.Cast(ref, "text[]")
	case c.Element.Kind == table.Money:
		return table.Cast(ref, "numeric[]")
	}
	return ref
}

func newParquetColumn(c table.Typed) parquetColumn {
	column, t := parquetColumn{name: c.Name}, c.Type
	if t.Kind == table.Array {
		column.list, t = true, *t.Element
	}
	switch column.Kind = t.Kind; t.Kind {
	case table.Money:
		column.Kind, column.precision, column.scale = table.Numeric, 19, t.MoneyScale
	case table.Numeric:
		column.precision, column.scale = decimalFor(t.Modifier)
	}
	return column
}

// decimalFor returns the decimal type that holds every number of a numeric type, or zeros if there is none.
// In Parquet the scale lies between 0 and the precision; in Postgres it need not.
func decimalFor(typmod int32) (precision, scale int) {
	const headerSize, scaleBits = 4, 11
	if typmod < headerSize {
		return 0, 0
	}
	typmod -= headerSize
	precision, scale = int(typmod>>16), int(typmod<<(32-scaleBits)>>(32-scaleBits))
	precision, scale = max(precision, precision-scale, scale), max(scale, 0)
	if precision > maxDecimalDigits {
		return 0, 0
	}
	return precision, scale
}

func (c *parquetColumn) node() parquet.Node {
	node := parquet.Optional(c.leaf())
	if c.list {
		return parquet.Optional(parquet.List(node))
	}
	return node
}

func (c *parquetColumn) leaf() parquet.Node {
	switch c.Kind {
	case table.Bool:
		return parquet.Leaf(parquet.BooleanType)
	case table.Int2:
		return parquet.Int(16)
	case table.Int4:
		return parquet.Int(32)
	case table.Int8, table.OID:
		return parquet.Int(64)
	case table.Float4:
		return parquet.Leaf(parquet.FloatType)
	case table.Float8:
		return parquet.Leaf(parquet.DoubleType)
	case table.Numeric:
		return c.decimalLeaf()
	case table.Date:
		return parquet.Date()
	case table.Time:
		return parquet.TimeAdjusted(parquet.Microsecond, false)
	case table.Timestamp, table.Timestamptz:
		return parquet.TimestampAdjusted(parquet.Microsecond, c.Kind == table.Timestamptz)
	case table.UUID:
		return parquet.UUID()
	case table.Bytea:
		return withShortBounds(parquet.Leaf(parquet.ByteArrayType))
	case table.JSON, table.JSONB:
		return withShortBounds(parquet.JSON())
	default:
		return withShortBounds(parquet.String())
	}
}

func (c *parquetColumn) decimalLeaf() parquet.Node {
	switch {
	case c.precision == 0:
		return withShortBounds(parquet.String())
	case c.precision <= maxInt32Digits:
		return parquet.Decimal(c.scale, c.precision, parquet.Int32Type)
	case c.precision <= maxInt64Digits:
		return parquet.Decimal(c.scale, c.precision, parquet.Int64Type)
	}
	return parquet.Decimal(c.scale, c.precision, parquet.FixedLenByteArrayType(16))
}

// convert sets value from field, and reports false if the column's type cannot hold it.
// The value refers to field, or to bytes that it appends to the arena.
func (c *parquetColumn) convert(value *parquet.Value, field []byte, arena *[]byte) (bool, error) {
	if !c.Kind.WellFormed(field) {
		return false, copybin.ErrMalformed
	}
	switch c.Kind {
	case table.Bool:
		*value = parquet.BooleanValue(field[0] != 0)
	case table.Int2:
		*value = parquet.Int32Value(int32(table.Int16(field)))
	case table.Int4:
		*value = parquet.Int32Value(table.Int32(field))
	case table.Int8:
		*value = parquet.Int64Value(table.Int64(field))
	case table.OID:
		*value = parquet.Int64Value(int64(uint32(table.Int32(field))))
	case table.Float4:
		*value = parquet.FloatValue(math.Float32frombits(uint32(table.Int32(field))))
	case table.Float8:
		*value = parquet.DoubleValue(math.Float64frombits(uint64(table.Int64(field))))
	case table.Numeric:
		return c.convertNumeric(value, field, arena)
	case table.Date:
		days, ok := copybin.Date(table.Int32(field)).UnixDays()
		if !ok {
			return false, nil
		}
		*value = parquet.Int32Value(days)
	case table.Time:
		if table.Int64(field) >= copybin.MicrosPerDay {
			return false, nil
		}
		*value = parquet.Int64Value(table.Int64(field))
	case table.Timestamp, table.Timestamptz:
		micros, ok := copybin.Timestamp(table.Int64(field)).UnixMicros()
		if !ok {
			return false, nil
		}
		*value = parquet.Int64Value(micros)
	case table.UUID:
		*value = parquet.FixedLenByteArrayValue(field)
	case table.JSONB:
		*value = parquet.ByteArrayValue(field[1:])
	default:
		*value = parquet.ByteArrayValue(field)
	}
	return true, nil
}

func (c *parquetColumn) convertNumeric(value *parquet.Value, field []byte, arena *[]byte) (bool, error) {
	n, err := copybin.ParseNumeric(field)
	if err != nil {
		return false, err
	}
	start := len(*arena)
	if c.precision == 0 {
		*arena = n.Append(*arena)
		*value = parquet.ByteArrayValue((*arena)[start:])
		return true, nil
	}
	switch hi, lo, ok := n.Unscaled(c.precision, c.scale); {
	case !ok:
		return false, nil
	case c.precision <= maxInt32Digits:
		*value = parquet.Int32Value(int32(lo))
	case c.precision <= maxInt64Digits:
		*value = parquet.Int64Value(int64(lo))
	default:
		*arena = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(*arena, hi), lo)
		*value = parquet.FixedLenByteArrayValue((*arena)[start:])
	}
	return true, nil
}
