package parquet

import (
	"github.com/jackc/pgx/v5/pgtype"
	legacy "github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"pgexport/jobs/format/table"
)

// The most digits that a decimal of each size holds. Few readers go beyond the last.
const (
	maxInt32Digits   = 9
	maxInt64Digits   = 18
	maxDecimalDigits = 38
)

// column is a column of values, or of lists of them.
type column struct {
	name, key        string // in warnings, and in the file
	list             bool
	kind             table.Kind // of the values, as they are sent
	precision, scale int        // of a numeric; a precision of 0 makes it a string
	physical         meta.Type
}

// newColumn also returns the SQL by which the column is sent.
func newColumn(source table.Typed, key, ref string, portable bool) (c column, value string) {
	c = column{name: source.Name, key: key}
	t, brackets := source.Type, ""
	if t.Kind == table.Array {
		c.list, t, brackets = true, *t.Element, "[]"
	}
	switch c.kind, value = t.Kind, ref; {
	case t.Kind == table.JSONField:
		c.kind, value = table.Text, table.Unquoted(ref)
	case t.Kind == table.Numeric:
		c.precision, c.scale = decimalFor(t.Modifier)
	case t.Kind == table.Money:
		c.kind, c.precision, c.scale, value = table.Numeric, 19, t.MoneyScale, table.Cast(ref, "numeric"+brackets)
	case t.Kind == table.Other && !c.list:
		value = table.Printed(ref)
	case t.Base == pgtype.InetOID: // its cast to text adds a mask that it does not print
		value = table.Cast(table.Cast(ref, "text"), "text[]")
	case t.Kind == table.Other, t.Kind == table.Array, portable && (t.Kind == table.UUID || t.Kind == table.Time):
		c.kind, value = table.Text, table.Cast(ref, "text"+brackets)
	}
	c.physical = c.leaf().Type.V
	return c, value
}

// indexed reports whether the column's values go in a dictionary. fastparquet applies the type
// of a list's elements only there, and would otherwise read the decimal 1.50 as 150.
func (c *column) indexed() bool {
	switch c.kind {
	case table.Date, table.Time, table.Timestamp, table.Timestamptz:
		return c.list
	}
	return c.list && c.precision > 0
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

func newFooter(columns []column) meta.FileMetaData {
	footer := meta.FileMetaData{
		Version:   1,
		CreatedBy: "pgexport version 1.0.0", // parquet-java trusts statistics only if it can parse this
		Schema:    []meta.SchemaElement{{Name: "export", NumChildren: thrift.New(int32(len(columns)))}},
	}
	for _, c := range columns {
		footer.Schema = append(footer.Schema, c.elements()...)
		footer.ColumnOrders = append(footer.ColumnOrders, meta.ColumnOrder{Value: &meta.TypeDefinedOrder{}})
	}
	return footer
}

// elements describes the column from its top down to its values.
func (c *column) elements() []meta.SchemaElement {
	optional, one := thrift.New(meta.Optional), thrift.New(int32(1))
	leaf := c.leaf()
	leaf.Name, leaf.RepetitionType = c.key, optional
	if !c.list {
		return []meta.SchemaElement{leaf}
	}
	leaf.Name = "element"
	return []meta.SchemaElement{
		{
			Name: c.key, RepetitionType: optional, NumChildren: one,
			LogicalType: meta.LogicalType{Value: &meta.ListType{}}, ConvertedType: thrift.New(legacy.List),
		},
		{Name: "list", RepetitionType: thrift.New(meta.Repeated), NumChildren: one},
		leaf,
	}
}

// leaf gives the values' type twice, since older readers know only the legacy names.
func (c *column) leaf() meta.SchemaElement {
	bare := func(physical meta.Type) meta.SchemaElement { return meta.SchemaElement{Type: thrift.New(physical)} }
	annotated := func(physical meta.Type, logical meta.LogicalTypeValue, converted legacy.ConvertedType) meta.SchemaElement {
		leaf := bare(physical)
		leaf.LogicalType.Value, leaf.ConvertedType = logical, thrift.New(converted)
		return leaf
	}
	micros := meta.TimeUnit{Value: &meta.MicroSeconds{}}

	switch c.kind {
	case table.Bool:
		return bare(meta.Boolean)
	case table.Int2:
		return annotated(meta.Int32, &meta.IntType{BitWidth: 16, IsSigned: true}, legacy.Int16)
	case table.Int4:
		return annotated(meta.Int32, &meta.IntType{BitWidth: 32, IsSigned: true}, legacy.Int32)
	case table.Int8, table.OID:
		return annotated(meta.Int64, &meta.IntType{BitWidth: 64, IsSigned: true}, legacy.Int64)
	case table.Float4:
		return bare(meta.Float)
	case table.Float8:
		return bare(meta.Double)
	case table.Date:
		return annotated(meta.Int32, &meta.DateType{}, legacy.Date)
	case table.Time:
		return annotated(meta.Int64, &meta.TimeType{Unit: micros}, legacy.TimeMicros)
	case table.Timestamp, table.Timestamptz:
		return annotated(meta.Int64, &meta.TimestampType{IsAdjustedToUTC: c.kind == table.Timestamptz, Unit: micros}, legacy.TimestampMicros)
	case table.UUID:
		leaf := bare(meta.FixedLenByteArray)
		leaf.TypeLength, leaf.LogicalType.Value = thrift.New(int32(16)), &meta.UUIDType{}
		return leaf
	case table.Bytea:
		return bare(meta.ByteArray)
	case table.JSON, table.JSONB:
		return annotated(meta.ByteArray, &meta.JsonType{}, legacy.Json)
	}
	if c.precision == 0 {
		return annotated(meta.ByteArray, &meta.StringType{}, legacy.UTF8)
	}
	precision, scale := int32(c.precision), int32(c.scale)
	leaf := annotated(meta.Int32, &meta.DecimalType{Precision: precision, Scale: scale}, legacy.Decimal)
	leaf.Precision, leaf.Scale = thrift.New(precision), thrift.New(scale)
	if precision > maxInt64Digits {
		leaf.Type, leaf.TypeLength = thrift.New(meta.FixedLenByteArray), thrift.New(int32(16))
	} else if precision > maxInt32Digits {
		leaf.Type = thrift.New(meta.Int64)
	}
	return leaf
}
