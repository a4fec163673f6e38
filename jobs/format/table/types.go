package table

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Kind is a group of Postgres types that every format treats alike.
type Kind int

const (
	Other Kind = iota // known only by the text that it prints
	Text              // text and varchar
	Label             // char(n), name and enums: not text to SQL, but sent as text by a binary COPY
	Bool
	Int2
	Int4
	Int8
	OID
	Float4
	Float8
	Numeric
	Money
	Date
	Time
	Timestamp
	Timestamptz
	UUID
	Bytea
	JSON
	JSONB
	JSONField // a jsonb that stands for the string, number or boolean that it holds
	Array
)

const moneyOID = 790

var builtinKinds = map[uint32]Kind{
	pgtype.TextOID:        Text,
	pgtype.VarcharOID:     Text,
	pgtype.BPCharOID:      Label,
	pgtype.NameOID:        Label,
	pgtype.BoolOID:        Bool,
	pgtype.Int2OID:        Int2,
	pgtype.Int4OID:        Int4,
	pgtype.Int8OID:        Int8,
	pgtype.OIDOID:         OID,
	pgtype.Float4OID:      Float4,
	pgtype.Float8OID:      Float8,
	pgtype.NumericOID:     Numeric,
	moneyOID:              Money,
	pgtype.DateOID:        Date,
	pgtype.TimeOID:        Time,
	pgtype.TimestampOID:   Timestamp,
	pgtype.TimestamptzOID: Timestamptz,
	pgtype.UUIDOID:        UUID,
	pgtype.ByteaOID:       Bytea,
	pgtype.JSONOID:        JSON,
	pgtype.JSONBOID:       JSONB,
}

// Type is a Postgres type with its domains unwrapped.
type Type struct {
	Base     uint32 // the OID of a built-in type
	Kind     Kind
	Modifier int32
	Element  *Type // of an array

	MoneyScale  int  // the currency's decimals
	HasGeometry bool // it is PostGIS's geometry, or has one inside
}

// Typed is a column with its type.
type Typed struct {
	Column
	Type
}

// catalogType is a row of pg_type.
type catalogType struct {
	OID, Base, Element uint32
	Typmod             int32
	Enum, Geometry     bool
	Fields             []uint32 // of a composite
}

// catalog holds the types that builtinKinds lacks.
type catalog map[uint32]catalogType

// int2vector, point and name have a typelem too, so an array is known by its output function.
const catalogSQL = `
	SELECT oid, typbasetype,
	       CASE WHEN typoutput OPERATOR(pg_catalog.=) 'pg_catalog.array_out'::pg_catalog.regproc
	            THEN typelem ELSE 0 END,
	       typtypmod, typtype OPERATOR(pg_catalog.=) 'e',
	       typtype OPERATOR(pg_catalog.=) 'b' AND typname OPERATOR(pg_catalog.=) 'geometry',
	       ARRAY(SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid OPERATOR(pg_catalog.=) typrelid)
	FROM pg_catalog.pg_type
	WHERE oid OPERATOR(pg_catalog.=) ANY ($1::pg_catalog.oid[])`

// Resolve finds the columns' types, in the catalog if they are not built in.
func Resolve(ctx context.Context, conn *pgx.Conn, columns []Column) ([]Typed, error) {
	oids := make([]uint32, len(columns))
	for i, c := range columns {
		oids[i] = c.OID
	}
	types := catalog{}
	if err := types.load(ctx, conn, oids); err != nil {
		return nil, err
	}
	typed := make([]Typed, len(columns))
	for i, c := range columns {
		typed[i] = Typed{c, types.resolve(c.OID, c.Typmod)}
		if typed[i].HasGeometry = types.hasGeometry(c.OID); c.JSONField && typed[i].Kind == JSONB {
			typed[i].Kind = JSONField
		}
		if t := cmp.Or(typed[i].Element, &typed[i].Type); t.Kind == Money {
			if err := conn.QueryRow(ctx, moneyScaleSQL, pgx.QueryExecModeDescribeExec).Scan(&t.MoneyScale); err != nil {
				return nil, err
			}
		}
	}
	return typed, nil
}

const moneyScaleSQL = "SELECT pg_catalog.scale('1'::pg_catalog.money::pg_catalog.numeric)"

// load reads these types, and those that they are made of.
func (c catalog) load(ctx context.Context, conn *pgx.Conn, oids []uint32) error {
	var missing []uint32
	for _, oid := range oids {
		if _, builtin := builtinKinds[oid]; !builtin && oid != 0 && c[oid].OID == 0 {
			missing = append(missing, oid)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	rows, _ := conn.Query(ctx, catalogSQL, pgx.QueryExecModeDescribeExec, missing)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[catalogType])
	if err != nil {
		return err
	}
	var parts []uint32
	for _, t := range found {
		c[t.OID] = t
		parts = append(append(parts, t.Base, t.Element), t.Fields...)
	}
	return c.load(ctx, conn, parts)
}

func (c catalog) hasGeometry(oid uint32) bool {
	t, known := c[oid]
	return known && (t.Geometry || c.hasGeometry(t.Base) || c.hasGeometry(t.Element) || slices.ContainsFunc(t.Fields, c.hasGeometry))
}

func (c catalog) resolve(oid uint32, typmod int32) Type {
	switch t := c[oid]; {
	case t.Base != 0:
		return c.resolve(t.Base, max(typmod, t.Typmod))
	case t.Element != 0:
		element := c.resolve(t.Element, typmod)
		return Type{Kind: Array, Element: &element}
	case t.Enum:
		return Type{Kind: Label}
	}
	return Type{Base: oid, Kind: builtinKinds[oid], Modifier: typmod}
}

// FixedSizes gives the length of each kind's binary form, or 0 where that varies.
var FixedSizes = [Array + 1]int{
	Bool: 1, Int2: 2, Int4: 4, Int8: 8, OID: 4, Float4: 4, Float8: 8,
	Date: 4, Time: 8, Timestamp: 8, Timestamptz: 8, UUID: 16,
}

// WellFormed reports whether the functions below may be given this value.
func (k Kind) WellFormed(value []byte) bool {
	if k == JSONB || k == JSONField {
		return len(value) > 0 && value[0] == 1 // a version, and then the text
	}
	return FixedSizes[k] == 0 || FixedSizes[k] == len(value)
}

func Int16(b []byte) int16 { return int16(binary.BigEndian.Uint16(b)) }
func Int32(b []byte) int32 { return int32(binary.BigEndian.Uint32(b)) }
func Int64(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }
