package parquet

import (
	"encoding/binary"
	"slices"

	meta "github.com/parquet-go/parquet-go/format"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

// Definition levels say how much of a column's path is there. A null has the level below its value's.
const (
	levelValue   = 1 // in a list column, an empty list
	levelElement = 3
)

var little, big = binary.LittleEndian, binary.BigEndian

// page is a column's share of a batch of rows.
type page struct {
	definitions []byte
	repetitions []byte // of a list column: 0 starts a row, and 1 goes on with its list
	values      []byte // PLAIN, except that a boolean has a byte to itself
	borrowed    []byte // if not nil, the last string, of which values has only the length

	held, unheld, flattened int64 // values written, values written as null, and arrays
}

func (p *page) size() int { return len(p.values) + len(p.borrowed) + len(p.definitions) }

// reset keeps the buffers, unless a huge value has stretched them.
func (p *page) reset() {
	if cap(p.values)+cap(p.definitions) > 2*max(min(p.size(), maxBatchBytes), pageBytes) {
		*p = page{}
	}
	*p = page{definitions: p.definitions[:0], repetitions: p.repetitions[:0], values: p.values[:0]}
}

func (p *page) warnings(c *column) (w table.Warnings) {
	w.AddCount(c.name, table.AsNull, p.unheld)
	w.AddCount(c.name, table.Flattened, p.flattened)
	if c.kind == table.Numeric && c.precision == 0 {
		w.AddCount(c.name, table.NeedsCast, p.held)
	}
	return w
}

// add takes a row's field. With borrow it may keep the field, and the page then takes no more.
func (p *page) add(c *column, field []byte, borrow bool) error {
	if !c.list {
		return p.addValue(c, field, levelValue, borrow)
	}
	p.repetitions = append(p.repetitions, 0)
	if field == nil {
		return p.addValue(c, nil, levelValue, false)
	}
	array, err := copybin.ParseArray(field)
	if err != nil {
		return err
	}
	if !array.Plain {
		p.flattened++
	}
	if array.Len == 0 {
		p.definitions = append(p.definitions, levelValue)
	}
	p.values = slices.Grow(p.values, len(field)) // in one step, so that a huge array leaves no garbage
	for i, element := range array.Elements {
		if i > 0 {
			p.repetitions = append(p.repetitions, 1)
		}
		if err := p.addValue(c, element, levelElement, false); err != nil {
			return err
		}
	}
	return nil
}

func (p *page) addValue(c *column, field []byte, level byte, borrow bool) (err error) {
	if field == nil {
		p.definitions = append(p.definitions, level-1)
		return nil
	}
	if !c.kind.WellFormed(field) {
		return copybin.ErrMalformed
	}
	if cap(p.values)-len(p.values) < len(field) && len(p.values) < maxBatchBytes/8 { // append grows by quarters, and leaves much behind
		p.values = slices.Grow(p.values, len(p.values))
	}
	held := true
	switch c.kind {
	case table.Bool, table.UUID:
		p.values = append(p.values, field...)
	case table.Int2:
		p.values = little.AppendUint32(p.values, uint32(table.Int16(field)))
	case table.Int4, table.Float4:
		p.values = little.AppendUint32(p.values, big.Uint32(field))
	case table.Int8, table.Float8:
		p.values = little.AppendUint64(p.values, big.Uint64(field))
	case table.OID:
		p.values = little.AppendUint64(p.values, uint64(big.Uint32(field)))
	case table.Numeric:
		held, err = p.addNumeric(c, field)
	case table.Date:
		var days int32
		if days, held = copybin.Date(table.Int32(field)).UnixDays(); held {
			p.values = little.AppendUint32(p.values, uint32(days))
		}
	case table.Time:
		if held = table.Int64(field) < copybin.MicrosPerDay; held {
			p.values = little.AppendUint64(p.values, big.Uint64(field))
		}
	case table.Timestamp, table.Timestamptz:
		var micros int64
		if micros, held = copybin.Timestamp(table.Int64(field)).UnixMicros(); held {
			p.values = little.AppendUint64(p.values, uint64(micros))
		}
	case table.JSONB:
		field = field[1:]
		fallthrough
	default:
		if p.values = little.AppendUint32(p.values, uint32(len(field))); borrow {
			p.borrowed = field
		} else {
			p.values = append(p.values, field...)
		}
	}
	if held {
		p.held++
	} else {
		p.unheld++
		level--
	}
	p.definitions = append(p.definitions, level)
	return err
}

func (p *page) addNumeric(c *column, field []byte) (held bool, err error) {
	n, err := copybin.ParseNumeric(field)
	if err != nil {
		return false, err
	}
	if c.precision == 0 {
		start := len(p.values)
		p.values = n.Append(little.AppendUint32(p.values, 0))
		little.PutUint32(p.values[start:], uint32(len(p.values)-start-4))
		return true, nil
	}
	hi, lo, held := n.Unscaled(c.precision, c.scale)
	switch {
	case !held:
	case c.physical == meta.Int32:
		p.values = little.AppendUint32(p.values, uint32(lo))
	case c.physical == meta.Int64:
		p.values = little.AppendUint64(p.values, lo)
	default:
		p.values = big.AppendUint64(big.AppendUint64(p.values, hi), lo)
	}
	return held, nil
}
